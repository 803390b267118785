"""Clean scenes, and the noise of many sensors, to learn from."""
