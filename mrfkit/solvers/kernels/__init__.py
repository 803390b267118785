"""The compiled inner loops of the solvers, and the tables that they read."""
