"""Compiled code. Start with `backprop.py`; everything else here serves it."""
