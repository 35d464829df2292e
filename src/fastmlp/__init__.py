"""Train multilayer perceptrons fast on a CPU, check their gradients, and see what they learned."""

import lazy_loader

# The public names are in __init__.pyi. Each is imported on first use, so that `import fastmlp`
# and `--help` cost nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"
