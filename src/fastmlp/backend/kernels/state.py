"""The records that the forward and backward passes work on. `workspace.py` allocates them."""

from fastmlp.backend.jit.structs import Floats, Matrix, Struct
from fastmlp.backend.kernels.barrier import ThreadGroup
from fastmlp.backend.kernels.panels import Ops
from fastmlp.backend.kernels.sparse import Sparse


class LayerState(Struct):
    """A layer's parameters, its kernels, and buffers for the rows that pass through it."""

    weights: Matrix
    start: int  # where the weights begin in the flat parameter vector
    biases: int  # how many of them, at the front, are not regularised
    inputs: Matrix  # a column of ones, then the outputs of the layer before
    z: Matrix  # the same memory as `outputs`, unless the activation's derivative needs it
    outputs: Matrix
    delta: Matrix
    split: int  # 0, or the row of the weights at which their second half begins
    second_half: Matrix  # that half's part of Z
    dropout: float  # of its outputs
    rate_factor: float
    bfloat16: int  # for `Ops.bfloat16`
    # Addresses of compiled code. `architecture.py` gives the signatures.
    forward: int
    backward: int
    gradient: int
    activation: int
    derivative: int


class Workspace(Struct):
    """A network, and the rows that are passing through it. A thread group shares one."""

    layers: list[LayerState]
    capacity: int  # rows
    is_sparse: bool  # then these two stand in for the first layer's inputs
    sparse_inputs: Sparse
    transposed_inputs: Sparse
    can_read_in_place: bool  # then prediction may set `features` in place of those inputs
    features: Matrix  # empty, or the caller's own rows, which have no column of ones
    has_finite_product: bool  # of those rows
    input_dropout: float
    label_smoothing: float
    loss: int  # the address of its kernel
    loss_setting: float  # Huber's threshold, or the quantile
    loss_ceiling: float  # limits the loss reported for one output, not its gradient
    targets: Matrix  # Y, and then each output's loss J in its place
    row_weights: Floats
    row_losses: Matrix  # row 0 has each example's weighted loss; row 1 is scratch


class Block(Struct):
    """One thread's block of a matrix.

    Batches differ in length, so `rows` is in units of m / group.size, for a workspace of m rows.
    """

    rows: slice
    units: slice


class LayerPart(Struct):
    """One thread's part of a layer's work, and where it must wait for others. See `partition.py`."""

    inputs: Block  # of A, which it produces, and of the delta of the layer below
    product: Block  # of Z, which it multiplies out ...
    halves: slice  # ... for these halves of the weights
    outputs: Block  # the next layer's `inputs`
    gradient_rows: slice
    waits_for_inputs: bool
    waits_for_product: bool
    waits_for_delta: bool


class ThreadContext(Struct):
    """All that one thread needs for a pass."""

    world: ThreadGroup  # all the threads of the call
    group: ThreadGroup  # those that share its workspace
    ops: Ops
    work: Workspace
    parts: list[LayerPart]
