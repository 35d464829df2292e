"""How the default fits would divide over more cores than this machine has: python benchmarks/scaling.py

The figures are simulated. The work is counted from the real partition, and the barriers from real
updates on so many threads. Time spent waiting, in Python or on validation is not counted.
"""

import functools
import math

import numpy as np

import fastmlp
from fastmlp.backend import Optimizer, ThreadBudget, pool
from fastmlp.backend.partition import Partition, layer_parts
from fastmlp.training.fit import fit
from timing import DATA, verdict
from workloads import MNIST, dense

THREADS = 4, 8, 16, 64
LANES, UPDATE_COST = 16, 16  # an update costs about as much as this many rows of one product


def untrained(data):
    """The model that a default fit would train."""

    def stop(model):
        raise StopIteration(model)

    try:
        fit(data, on_start=stop)
    except StopIteration as stopped:
        return stopped.value


def work_by_thread(net, batch, threads):
    """Each thread's multiply-adds on vectors in one update, padding included."""
    partition = Partition(net, batch)
    groups = partition.count_groups(threads)
    size, chunks, work = threads // groups, partition.chunks, np.zeros(threads)
    parts = layer_parts(net, partition.splits, partition.capacity, size)

    def vectors(block, m):
        rows = m * block.rows.stop // size - m * block.rows.start // size
        return rows * math.ceil((block.units.stop - block.units.start) / LANES)

    for rank in range(threads):
        group, place = divmod(rank, size)
        for chunk in range(chunks * group // groups, chunks * (group + 1) // groups):
            m = batch * (chunk + 1) // chunks - batch * chunk // chunks
            for l, (part, split) in enumerate(zip(parts[place], partition.splits, strict=True)):
                height, units = net.layers[l].shape
                depth = sum([split or height, height - split][part.halves])
                work[rank] += vectors(part.product, m) * depth
                work[rank] += vectors(part.inputs, m) * units if l else 0
                rows = part.gradient_rows.stop - part.gradient_rows.start
                work[rank] += partition.stores_gradients * rows * math.ceil(units / LANES) * m
        for l, first, stop in partition.updates(rank, threads):
            rows = partition.segments[stop - 1, 1] - partition.segments[first, 0]
            cost = UPDATE_COST + (0 if partition.stores_gradients else batch)
            work[rank] += rows * math.ceil(net.sizes[l + 1] / LANES) * cost
    return work


def busiest_share(net, batch, members, threads):
    """Run the members side by side, as `ThreadBudget` shares out the threads, until the last ends."""
    useful = Partition(net, batch).useful_threads
    busiest = functools.cache(lambda count: work_by_thread(net, batch, min(count, useful)).max())
    with fastmlp.use_threads(threads):
        budget = ThreadBudget(members)
    left, elapsed, most = dict.fromkeys(range(members), 1.0), 0, 1
    while left:
        shares = {member: budget.share(member) for member in list(left)[:threads]}
        step = min(left[member] * busiest(count) for member, count in shares.items())
        elapsed, most = elapsed + step, max(most, *shares.values())
        for member, count in shares.items():
            left[member] -= step / busiest(count)
            if left[member] < 1e-9:
                with budget.running(member):
                    del left[member]
    return elapsed / (members * busiest(1)), min(most, useful)


def barriers(net, batch, threads):
    """Those that the first thread passes in one real update, from the counters that it publishes."""
    X, Y = np.ones((batch, net.sizes[0])), np.zeros((batch, net.sizes[-1]))
    optimizer = Optimizer(net.architecture, net.parameters, "gradient_only")
    with fastmlp.use_threads(threads):
        optimizer.train_steps(net.examples(X, Y), np.arange(batch), batch, 0.0)
    group = optimizer._plan.args.workers[0].thread.group
    rounds = (pool._idle[-1].counters[0, 0] % 2**32, threads), (group.counters[0, 0], group.size)
    return sum(count // math.ceil(math.log2(size)) for count, size in rounds if size > 1)


def report(name, data):
    model = untrained(data)
    net, recipe = model.networks[0], model.recipe
    # For a blend, this is its first round, with every network counted as one of the first kind.
    batch, members = recipe.batch_size, sum(not each.linear for each in recipe.members)
    members = members if recipe.candidates else recipe.ensemble
    print(f"{name}: {members} of {'-'.join(map(str, net.sizes))}, batches of {batch}")
    for threads in THREADS:
        share, most = busiest_share(net.architecture, batch, members, threads)
        detail = (
            f"{share:.1%} of the work; {barriers(net, batch, most)} barriers an update on {most}"
        )
        limit = 1.25 if threads <= 16 else None
        what = f"  {threads} threads: the busiest, over an even share"
        verdict(what, share * threads, "x", at_most=limit, detail=detail)


if __name__ == "__main__":
    report("MNIST", fastmlp.read_data(MNIST / "train-images-idx3-ubyte.gz"))
    report("Titanic", fastmlp.read_data(DATA / "tables/titanic_train.csv", "Survived"))
    report("Adult", fastmlp.read_data(DATA / "tables/adult-train.csv", -1))
    X, y = dense(200_000, (20, 2))
    report("A long table", fastmlp.Dataset.from_arrays(X, y, "classify"))
    report("A regression", fastmlp.Dataset.from_arrays(X[:20_000, 1:9], X[:20_000, 0], "regress"))
