"""Layers, activations and losses, each defined in one place, and the network that joins them."""
