"""Solvers, the epoch loop and recipes."""
