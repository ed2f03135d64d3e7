import re
from functools import partial

import jax
import numpy as np
import pytest
from helpers import assert_trees_close, one_device, tiny
from probes import Countdown

import iape
from iape import ensemble
from iape.analysis.evaluation import Evaluator, jobs_for
from iape.envs.batching import DeviceBatch
from iape.envs.interface import MAX_LEVEL, HostEnvironment, Levels
from iape.envs.player import DeviceAsHostBatch, DevicePlayer
from iape.runs.experiment import build
from iape.training.learn import minibatch_order, take_minibatch
from iape.training.loop import first_progress

KEY = jax.random.PRNGKey(0)


class OnHost(HostEnvironment):
    engine = "iape"

    def __init__(self, env, key=None):
        self.env, self.key, self.spec, self.num_actions = env, key, env.spec, env.num_actions
        self.seeds = []

    def player(self):
        return DevicePlayer(self.env)

    def batch(self, size, levels, seed):
        self.seeds.append(seed.generate_state(1)[0])
        return DeviceAsHostBatch(DeviceBatch(self.env, size, levels), self.key)


@pytest.fixture(scope="module")
def played():
    """The loop, its state after one iteration, and the rollout that comes next."""
    loop = build(tiny(heads=3), env=Countdown()).loop()
    state, _ = jax.jit(loop.iterate)(jax.jit(loop.init)(KEY))
    collect = jax.jit(loop.collector.collect, static_argnums=2)
    variables, key = state.progress.learner.variables, state.progress.keys()[0]
    return (
        loop,
        state,
        jax.device_get(collect(variables, state.actor, loop.batch, state.games, key)[0]),
    )


def test_level_and_head_stay_the_same_through_the_last_reward(played):
    steps = played[2].steps
    trajectory, (shown_levels, times) = (
        steps.trajectory,
        steps.inputs.observations.transpose(2, 0, 1),
    )
    assert (trajectory.levels == shown_levels).all()
    assert (trajectory.heads == shown_levels % 3).all()
    assert (trajectory.done == (times == shown_levels % 3)).all()
    assert (trajectory.rewards == trajectory.done * shown_levels).all()
    assert (steps.inputs.first == (times == 0)).all()
    assert (steps.inputs.previous_actions[1:] == trajectory.actions[:-1]).all()


def test_back_to_back_one_step_episodes_count(played):
    loop, _, rollout = played
    done, levels = rollout.steps.trajectory.done, rollout.steps.trajectory.levels
    assert (done[1:] & done[:-1]).any()
    metrics = loop.collector.metrics(rollout.steps)
    assert metrics["episodes"] == done.sum()
    assert metrics["episode_return"] == levels[done].sum()
    assert metrics["episode_length"] == (1 + levels[done] % 3).sum()


def test_replaying_a_minibatch_gives_the_actors_log_probabilities(played):
    loop, state, rollout = played
    batch = take_minibatch(rollout, np.array([1, 0, 0, 1]))
    assert not batch.inputs.first[0].all()
    _, outputs = loop.learner.network.apply(
        state.progress.learner.variables, batch.memory, batch.inputs
    )
    replayed = ensemble.log_prob_of(
        ensemble.consensus(outputs.logits[:-1]), batch.trajectory.actions
    )
    assert_trees_close(replayed, batch.trajectory.behaviour_log_probs, 1e-6)


def test_each_pass_learns_from_every_game_once():
    games = np.asarray(minibatch_order(KEY, 12, 3, passes=2)) + 4 * np.arange(3)
    assert [sorted(one.ravel()) for one in games.reshape(2, 4, 3)] == [list(range(12))] * 2


def test_the_host_driver_collects_and_learns_as_the_device_does(played):
    loop, state, expected = played
    env = OnHost(Countdown(), first_progress(loop.learner, KEY)[1])
    driver = build(tiny(heads=3), env=env).driver(one_device())
    first = driver.initial(0)
    driver.load(first)
    driver.advance(1)
    assert_trees_close(driver.variables(), state.progress.learner.variables, 1e-4)
    assert_trees_close(driver.collect(), expected, 1e-4)

    # Host games cannot be saved, so a resumed run must not replay the same order of levels.
    later = driver.snapshot()
    for start in (first, later, driver.initial(1)):
        driver.load(start)
    assert env.seeds[0] == env.seeds[1]
    assert len(set(env.seeds)) == 3


def test_seeds_can_be_vmapped_and_each_has_its_own_order_of_levels(played):
    loop, alone, _ = played
    keys = np.array([KEY, jax.random.PRNGKey(1), KEY])
    states, _ = jax.jit(jax.vmap(lambda key: loop.iterate(loop.init(key))))(keys)
    assert_trees_close(jax.tree.map(lambda x: x[0], states), alone, 1e-4)
    levels = np.asarray(states.games.levels)
    assert (levels[0] == levels[2]).all()
    assert (levels[0] != levels[1]).any()


def test_start_states_are_made_only_when_a_game_needs_one():
    """XLA moves work out of a loop if it can, and then it would run at every step."""

    class Costly(Countdown):
        def reset(self, level):
            return super().reset(level + jax.numpy.sin(level).astype(int))

    batch = DeviceBatch(Costly(), 4, Levels(0, 100))
    games = jax.eval_shape(batch.reset, KEY)
    step = jax.jit(batch.step).lower(games, batch.empty_reserve(games), np.zeros(4, int))
    text = step.compile().as_text()
    blocks = dict(re.findall(r"^(?:ENTRY )?%(\S+) .*?{\n(.*?)^}", text, re.S | re.M))
    entry = text[text.index("\nENTRY") :]
    always_run = entry + "".join(blocks[name] for name in re.findall(r"calls=%([\w.-]+)", entry))
    assert " sine(" in text
    assert " sine(" not in always_run


@pytest.mark.parametrize("test_start", [0, 1000, 1_000_000_000, 2_000_000_000, MAX_LEVEL - 999_999])
def test_unbounded_training_never_draws_a_test_level(test_start):
    train_start = 5_000_000 if test_start < 5_000_000 else 0
    settings = tiny(
        method="infinite", test_start=test_start, test_levels="1M", train_start=train_start
    )
    drawn, test = settings.drawn_range, settings.test_range
    assert drawn.size > 10**9
    assert drawn.stop <= test.start or test.stop <= drawn.start
    batch = DeviceBatch(Countdown(), 1, drawn)
    levels = np.asarray(jax.vmap(partial(batch.level_of, KEY))(np.arange(2000)), np.int64)
    assert len(set(levels)) == 2000
    assert drawn.start <= levels.min() < drawn.start + drawn.size / 100
    assert drawn.stop - drawn.size / 100 < levels.max() < drawn.stop


def test_every_level_is_played_exactly_k_times_at_any_batch_size(played):
    loop, state, _ = played
    jobs = jobs_for(np.arange(11), 3)
    found = [
        Evaluator(env, loop.learner.network, ensemble.consensus, width=width, max_steps=99).play(
            state.progress.learner.variables, jobs, seed=0
        )
        for env, width in ((Countdown(), 1), (Countdown(), 50), (OnHost(Countdown()), 4))
    ]
    for episodes in found:
        assert episodes.returns.tolist() == np.repeat(np.arange(11), 3).tolist()
        assert (episodes.lengths == 1 + jobs.levels % 3).all()
        assert_trees_close(episodes.policy_sums, found[0].policy_sums, 1e-5)
        assert_trees_close(episodes.policy_sums.sum(axis=1), episodes.lengths, 1e-5)


def test_a_head_can_play_alone_and_an_endless_episode_is_cut(played):
    loop, state, _ = played
    variables = jax.device_get(state.progress.learner.variables)
    variables["params"]["policy"]["own"]["bias"] = np.float32([[500, 0], [0, 500], [0, 500]])
    play = Evaluator(
        Countdown(), loop.learner.network, ensemble.consensus, width=2, max_steps=2
    ).play
    for head, policy in ((0, [1, 0]), (1, [0, 1]), (-1, [1 / 3, 2 / 3])):
        episodes = play(variables, jobs_for(np.array([1, 2]), 1, head), 0)
        assert_trees_close(episodes.policy_sums, 2 * np.array([policy] * 2), 1e-4)
        assert episodes.truncated.tolist() == [False, True]


def test_the_learner_sees_the_cutout_that_the_actor_saw():
    settings = tiny(env="coinrun", method="l2-cutout", heads=1)
    collector = build(settings).collector
    blank = np.zeros((8, *collector.network.spec.shape), np.uint8)

    @jax.jit
    def two_steps(key):
        variables = collector.network.initial_variables(key)
        actor, steps = collector.start(blank, np.arange(8), key), []
        for time in range(2):
            outcome = iape.envs.interface.Outcome(
                np.zeros(8), np.zeros(8, bool), np.zeros(8, bool), blank, actor.levels
            )
            seen, choice = actor.inputs.observations, collector.choose(variables, actor, key, time)
            actor, step = collector.absorb(actor, choice, outcome, key, time)
            steps.append((seen, step.inputs.observations))
        return steps

    first, second = two_steps(KEY)
    for seen, stored in (first, second):
        assert seen.any()
        assert (seen == stored).all()
    assert (first[0] != second[0]).any()
