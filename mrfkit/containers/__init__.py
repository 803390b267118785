"""The two ends of the data flow: from users' containers to images, and back."""

from mrfkit.containers.batch import Batch
from mrfkit.containers.operation import Output, View
from mrfkit.containers.scene import Scene
from mrfkit.containers.survey import Survey

__all__ = ["Batch", "Output", "Scene", "Survey", "View"]
