"""A run whose learning breaks down never ends as an ordinary result."""

import numpy as np
import pytest
from helpers import tiny

import iape
from iape.analysis.health import ValueBound, about_collapse
from iape.storage import checkpoints


def rows_of(returns):
    noise = np.random.default_rng(0).normal(0, 0.2, len(returns))
    return [
        {"step": step, "episodes": 100, "episode_return": float(value)}
        for step, value in enumerate(returns + noise, 1)
    ]


def test_a_return_that_falls_back_is_a_collapse():
    (note,) = about_collapse(rows_of(np.interp(range(100), [0, 40, 60, 70], [2, 9, 9, 3])), 100)
    assert note.startswith("training collapsed: its return fell from 9")


@pytest.mark.parametrize("ends", [(2, 9, 9), (2, 9, 7.5), (5, 5, 5)])
def test_neither_a_dip_nor_noise_is_one(ends):
    assert not about_collapse(rows_of(np.interp(range(100), [0, 50, 90], ends)), 100)


def test_values_may_reach_what_the_largest_reward_so_far_allows():
    rows = [{"largest_reward": reward, "value_size": 0.5} for reward in (0, 1, 0)]
    bound = ValueBound().after(rows)
    assert bound.why_passed({"step": 10**6, "value_size": 120}, gamma=0.99) is None
    assert bound.why_passed({"step": 10**6, "value_size": 120}, gamma=1) is None
    assert "allow at most 10" in bound.why_passed({"step": 10**6, "value_size": 120}, gamma=0.9)


def test_a_run_whose_values_diverge_stops_with_the_cause(tmp_path):
    def inflating(outputs, trajectory, settings):
        return -outputs.values.mean()

    settings = tiny(learning_rate=0.3, gamma=0.5, control_variate=False, norm="layer")
    with pytest.raises(iape.RunError, match=r"values have diverged .* --control-variate"):
        iape.train(settings, tmp_path, loss=inflating)
    assert checkpoints.steps(tmp_path) and not (tmp_path / "summary.json").exists()
