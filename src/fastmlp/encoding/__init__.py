"""Typed columns and targets to a network's inputs and outputs, and back."""
