"""Columns, pictures and targets to numbers, and back."""
