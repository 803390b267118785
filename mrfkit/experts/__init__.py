"""The machinery of the `Experts` prior: its half-quadratic steps, and learning through them."""
