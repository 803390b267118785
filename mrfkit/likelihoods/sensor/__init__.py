"""The noise of real sensors, and how it is measured."""
