"""Compilation, and what Numba cannot say in Python: vectors, register tiles, structs and atomics."""
