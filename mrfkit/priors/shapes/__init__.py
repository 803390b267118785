"""The `Shapes` prior: a mixture of templates in each window."""
