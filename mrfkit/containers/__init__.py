"""The two ends of the data flow: from users' containers to images, and back."""

from mrfkit.containers.batch import Batch
from mrfkit.containers.scene import Scene, ready
from mrfkit.containers.source import Output
from mrfkit.containers.survey import pieces, survey

__all__ = ["Batch", "Output", "Scene", "pieces", "ready", "survey"]
