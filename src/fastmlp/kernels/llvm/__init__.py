"""The few things Numba cannot say in Python: vectors, register tiles, shared structs, atomics."""
