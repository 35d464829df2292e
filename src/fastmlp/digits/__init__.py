"""Handwritten digits: the bundled ones, and the classic exercise on them."""
