"""The matrices that one pass through a network works on."""

from fastmlp.kernels.llvm.structs import Floats, Matrix, Struct


class Layer(Struct):
    """A layer's weights, and room for some rows of what flows through it."""

    weights: Matrix  # (1 + inputs, outputs): the exercise's Theta, transposed; row 0 is the bias
    inputs: Matrix  # a column of ones, then the outputs of the layer before
    outputs: Matrix
    delta: Matrix
    start: int  # where the weights begin in the flat parameter vector


class Workspace(Struct):
    """A network, and the rows that are passing through it."""

    layers: list[Layer]
    activation: int
    output: int
    features: Matrix  # the first layer's inputs without the ones
    targets: Matrix
    row_weights: Floats
