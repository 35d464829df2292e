"""The Python side of the kernels: it checks shapes, lays out memory and starts threads.

Kernels check nothing, so every array that reaches one passes through here first.
"""
