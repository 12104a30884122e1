import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad_vec
from scipy.special import expit

from gecobench.methods.builtin.gradient import PathIntegral
from gecobench.methods.outputs import OUTPUTS


def integrate(odds, slopes, tolerance=0.03, max_steps=200, output="probability"):
    integral, asked = PathIntegral(tolerance, max_steps, OUTPUTS[output]), []
    while len(integral.wanted):
        asked += integral.wanted.tolist()
        integral.add(odds(integral.wanted), slopes(integral.wanted))
    assert len(set(asked)) == len(asked) == integral.steps
    return integral


def steps_up(heights, centres, width):
    """Each token raises the log-odds by its height, in a smooth step around its centre."""

    def rise(alpha):
        return expit((np.asarray(alpha)[..., None] - np.array(centres)) / width)

    return (
        lambda alpha: rise(alpha) @ np.array(heights) - 2,
        lambda alpha: np.array(heights) * rise(alpha) * (1 - rise(alpha)) / width,
    )


def relative_error(integral, odds, slopes):
    exact, _ = quad_vec(
        lambda a: expit(odds(a)) * expit(-odds(a)) * slopes(a),
        0,
        1,
        epsrel=1e-6,
        points=np.arange(1, 20) / 20,
    )
    return np.abs(integral.value - exact).sum() / np.abs(exact).sum()


@given(
    st.lists(st.tuples(st.floats(0.5, 6), st.floats(0.05, 0.95)), min_size=2, max_size=5),
    st.floats(0.015, 0.2),
)
def test_the_result_is_within_the_tolerance(tokens, width):
    path = steps_up(*zip(*tokens, strict=True), width)
    integral = integrate(*path)
    assert integral.error <= 0.03
    assert relative_error(integral, *path) <= 0.03


@given(
    st.lists(st.tuples(st.floats(0.5, 6), st.floats(0.05, 0.95)), min_size=2, max_size=5),
    st.floats(0.015, 0.2),
)
def test_the_integral_of_a_level_is_each_tokens_rise(tokens, width):
    heights, centres = np.transpose(tokens)
    exact = heights * (expit((1 - centres) / width) - expit(-centres / width))
    integral = integrate(*steps_up(heights, centres, width), output="log-odds")
    assert np.abs(integral.value - exact).sum() <= 0.03 * exact.sum()


def test_completeness_by_luck_does_not_stop_the_refinement():
    path = steps_up([5, -5], [0.4, 0.4], 0.02)  # The two cancel at every point.
    assert relative_error(integrate(*path), *path) <= 0.03


def test_a_straight_path_takes_the_first_nodes_even_where_the_probability_rounds_to_one():
    integral = integrate(lambda a: 40 + 4 * a, lambda a: np.tile([3.0, 1.0], (len(a), 1)))
    assert integral.steps == 9
    assert integral.value == pytest.approx(
        (expit(-40) - expit(-44)) * np.array([0.75, 0.25]), rel=1e-9, abs=0
    )


def test_the_step_limit_holds_and_the_error_shows_it():
    integral = integrate(*steps_up([8, 3], [0.3, 0.7], 0.002), max_steps=12)
    assert integral.steps == 12
    assert integral.error > 0.03
