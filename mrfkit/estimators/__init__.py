"""The two estimators: validate, compose, fit, apply."""
