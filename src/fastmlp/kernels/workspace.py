"""The matrices that one pass through a network works on."""

from fastmlp.kernels.llvm.structs import Floats, Matrix, Struct
from fastmlp.kernels.sparse import Sparse


class Layer(Struct):
    """A layer's weights, and room for some rows of what flows through it."""

    weights: Matrix  # (1 + inputs, outputs): the exercise's Theta, transposed; row 0 is the bias
    inputs: Matrix  # a column of ones, then the outputs of the layer before
    outputs: Matrix
    delta: Matrix
    start: int  # where the weights begin in the flat parameter vector
    half: int  # 0, or the inputs in the first of two halves; see sharing.py
    second_half: Matrix  # the other inputs' part of the outputs
    has_zeros: bool  # so many among the inputs that skipping them pays
    is_sparse: bool  # then these two stand in for the inputs
    sparse_inputs: Sparse
    transposed_inputs: Sparse


class Workspace(Struct):
    """A network, and the rows that are passing through it."""

    layers: list[Layer]
    room: int  # for this many rows
    activation: int
    output: int
    loss_setting: float  # Huber's threshold, or the quantile
    loss_ceiling: float  # limits the loss reported for one output, not its gradient
    dropout: float
    input_dropout: float
    smoothing: float  # the share of each target that is spread evenly over its possibilities
    targets: Matrix
    row_weights: Floats
    row_losses: Matrix  # row 0 has each example's weighted loss; row 1 is scratch
