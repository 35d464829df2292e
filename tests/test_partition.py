"""Any number of threads gives the same result, and the partition keeps them all busy."""

import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

import fastmlp
from fastmlp import Network, use_threads
from fastmlp.backend import Optimizer, Regularization, ThreadBudget, pool
from fastmlp.backend.partition import Partition, layer_parts
from fastmlp.training.parallel import run_all

widths = st.one_of(st.integers(1, 40), st.integers(1, 700))
sizes = st.lists(widths, min_size=2, max_size=4)
batches = st.sampled_from([1, 5, 32, 200, 256, 700, 2100])
threads = st.one_of(st.integers(2, 64), st.sampled_from([4, 8, 16, 64]))


@settings(max_examples=40)
@given(sizes, batches, threads, st.sampled_from([np.asarray, np.asarray, sparse.csr_array]))
def test_training_is_the_same_on_up_to_64_threads(sizes, batch, count, form):
    random, rows = np.random.default_rng(batch), 2 * batch + batch // 3
    X = form(random.normal(size=(rows, sizes[0])) * (random.random((rows, sizes[0])) < 0.1))
    Y, weights, results = random.random((rows, sizes[-1])), random.random(rows), []
    for each in 1, count:
        net = Network(sizes, "gelu", "softmax", dtype="float32")
        regularization = Regularization(0.01, 0.1, 0.1, 0.2, 0.1, 0.1)
        settings = {"beta1": 0.9, "beta2": 0.9, "epsilon": 1e-8}
        adam = Optimizer(net.architecture, net.parameters, "adam", regularization, **settings)
        with use_threads(each):
            cost = adam.train_steps(
                net.examples(X, Y, weights=weights), np.arange(rows), batch, 0.01
            )
            results.append(np.r_[cost, net.parameters, net.forward(X).ravel()])
    assert_array_equal(*results)


@given(sizes, batches, threads)
def test_every_element_has_exactly_one_owner(sizes, batch, count):
    net = Network(sizes, init="zeros").architecture
    partition = Partition(net, batch)
    size = count // partition.count_groups(count)
    parts = layer_parts(net, partition.splits, partition.capacity, size)
    for l, split in enumerate(partition.splits):
        inputs, products = (
            np.zeros((size, sizes[l])),
            np.zeros((1 + bool(split), size, sizes[l + 1])),
        )
        for part in (own[l] for own in parts):
            inputs[part.inputs.rows, part.inputs.units] += 1
            products[part.halves, part.product.rows, part.product.units] += 1
        assert (inputs == 1).all() and (products == 1).all()
    blocks = [block for rank in range(count) for block in partition.updates(rank, count)]
    segments = sorted(segment for _, start, stop in blocks for segment in range(start, stop))
    assert segments == list(range(len(partition.segments)))
    assert np.diff(partition.segments).sum() == sum(1 + inputs for inputs in sizes[:-1])


def test_the_last_jobs_take_over_the_threads():
    with use_threads(16):
        budget = ThreadBudget(6)
    assert list(map(budget.share, range(6))) == [3, 3, 3, 3, 2, 2]
    for job in range(4):
        with budget.running(job):
            pass
    assert [budget.share(4), budget.share(5)] == [8, 8]


def test_an_ensemble_uses_more_threads_than_it_has_members(monkeypatch):
    X = np.random.default_rng(0).normal(size=(600, 5))
    used, run, results = set(), pool.run, []
    monkeypatch.setattr(pool, "run", lambda *call: used.add(call[-1]) or run(*call))
    for count in 1, 7:
        with use_threads(count):
            model = fastmlp.Regressor(ensemble=2, epochs=2, random_state=0).fit(X, X[:, 0] ** 2)
        results.append([net.parameters for net in model.model_.networks])
    assert max(used) >= 4
    assert_array_equal(*results)


@pytest.mark.parametrize("count", [4, 16, 64])
def test_a_barrier_takes_logarithmic_rounds(count, monkeypatch):
    net, X = Network([4, 3]), np.ones((64, 4))
    monkeypatch.setattr(pool, "_idle", [])
    with use_threads(count):
        net.cost_and_gradient(X, X[:, :3])
    (used,) = pool._idle
    rounds = used.counters[0, 0] % 2**32  # one update, which the whole team ends at one barrier
    used.shut_down()
    assert 2**rounds == count


def test_a_pool_is_replaced_before_its_counters_overflow(monkeypatch):
    net, X = Network([30, 40, 3]), np.random.default_rng(0).random((9000, 30))
    monkeypatch.setattr(pool, "_idle", [])
    with use_threads(2):
        expected = net.logits(X)
        pool._idle[0].calls = 2**30 - 1
        assert_array_equal([net.logits(X), net.logits(X)], [expected, expected])
    assert pool._idle[0].calls == 1
    pool._idle[0].shut_down()


def test_an_error_in_one_job_ends_the_others():
    net, X, ended = Network([4, 3]), np.ones((500, 4)), threading.Event()
    started = threading.Event()

    def job(_, fails):
        if fails:
            started.wait()
            raise ValueError("failed")
        try:
            for _ in range(10**6):
                started.set()
                net.cost(X, X[:, :3])
        except CancelledError:
            ended.set()

    with use_threads(2), pytest.raises(ValueError, match="failed"):
        list(run_all(job, None, [(False,), (True,)]))
    assert ended.wait(20)
