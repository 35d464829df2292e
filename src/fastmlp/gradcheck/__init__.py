"""Comparing a gradient with finite differences, and saying where it is wrong."""
