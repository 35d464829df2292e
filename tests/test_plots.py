import numpy as np
import pytest

import fastmlp
from fastmlp.data.images import ImageShape


def drawn(figure):
    return figure.axes[0].images[0].get_array()


@pytest.mark.parametrize("order", "CF")
def test_hidden_units_are_upright_and_have_no_bias(order):
    image = np.arange(1.0, 97).reshape(8, 12)
    model = fastmlp.Model.from_network(fastmlp.Network([96, 1, 2]))
    model.image_shape = ImageShape(8, 12, order)
    model.networks[0].thetas[0] = np.r_[1e6, image.ravel(order)][None]
    assert np.allclose(drawn(fastmlp.plot_hidden_units(model))[:8, :12], image / 96)


def test_a_bare_network_is_column_major():
    net = fastmlp.Network.from_thetas([[[9, 1, 2, 3, 4]]])
    assert drawn(fastmlp.plot_hidden_units(net))[:2, :2].tolist() == [[0.25, 0.75], [0.5, 1]]


def test_mistakes_are_the_surest_wrong_rows():
    net = fastmlp.Network([64, 2], output="softmax", init="zeros")
    net.thetas[0][0, 1:] = 0.01  # the brighter, the surer of label 1
    X = np.outer([1, 3, 9, 2], np.ones(64))
    figure = fastmlp.plot_mistakes(fastmlp.Model.from_network(net), X, [2, 2, 1, 2], most=2)
    assert [text.get_text() for text in figure.axes[0].texts] == ["2 → 1\n87%", "2 → 1\n78%"]
