"""What `Segmenter` learns beside its prior: the classes, and each image's shading."""
