"""The `Experts` prior: an unrolled network, its training, and its file format."""
