"""How the threads of a crew share one layer.

Moving data between cores is what makes a second thread lose. So a layer whose weights outweigh its
batch is cut in halves by its inputs: each half's weights, moments and inputs then stay on one core,
and only a partial product crosses. Other layers are shared by rows. Whether a layer is halved
depends on its shape, not on the threads.
"""

from fastmlp.kernels.compiler import inline, kernel, paragraph
from fastmlp.kernels.crew import Seat, meet, share
from fastmlp.kernels.llvm.structs import Matrix
from fastmlp.kernels.llvm.vector import lanes, load, store
from fastmlp.kernels.matmul import matmul
from fastmlp.kernels.sparse import sparse_matmul
from fastmlp.kernels.workspace import Workspace


@kernel
def my_part(seat: Seat, work: Workspace, l: int, m: int) -> tuple[slice, slice]:
    """This thread's rows and units of the m rows that enter layer l, or leave the last layer."""
    half = work.layers[l].half if l < len(work.layers) else 0
    everything = 2**40
    if half == 0 or seat.size == 1:
        start, stop = share(seat, m)
        return slice(start, stop), slice(0, everything)
    firsts = seat.size // 2
    if seat.rank < firsts:
        return slice(m * seat.rank // firsts, m * (seat.rank + 1) // firsts), slice(0, half)
    rank, size = seat.rank - firsts, seat.size - firsts
    return slice(m * rank // size, m * (rank + 1) // size), slice(half, everything)


@paragraph
def weighted_sums(seat: Seat, work: Workspace, l: int, m: int) -> None:
    """outputs = inputs @ weights for layer l. Each thread ends with its part for the next layer."""
    layer = work.layers[l]
    rows, units = my_part(seat, work, l, m)
    A, W, cut = layer.inputs[rows], layer.weights, 1 + layer.half
    if layer.is_sparse:
        sparse_matmul(layer.sparse_inputs, rows.start, W, layer.outputs[rows], False)
    elif units.start == 0:
        stop = cut if layer.half else len(W)
        matmul(seat, A[:, :stop], W[:stop], layer.outputs[rows], False, layer.has_zeros)
    if 0 < layer.half < units.stop:
        matmul(seat, A[:, cut:], W[cut:], layer.second_half[rows], False, layer.has_zeros)
    meet(seat)
    if layer.half:
        rows, units = my_part(seat, work, l + 1, m)
        _add(layer.second_half[rows, units], layer.outputs[rows, units])


@inline
def _add(source: Matrix, target: Matrix) -> None:
    for row in range(len(target)):
        for column in range(0, target.shape[1], lanes(target)):
            store(target, row, column, load(target, row, column) + load(source, row, column))
