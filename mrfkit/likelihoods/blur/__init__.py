"""The likelihood of a sharp scene, given a blurred image of it."""
