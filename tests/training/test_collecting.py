import re
from dataclasses import replace
from functools import partial

import jax
import jax.extend
import numpy as np
import optax
import pytest
from helpers import assert_trees_close, build, next_rollout, one_device, tiny
from probes import Countdown, OnHost

import iape
from iape import ensemble
from iape.environment import MAX_LEVEL, Levels
from iape.envs.batching import DeviceBatch
from iape.evaluation.episodes import Evaluator, jobs_for
from iape.experiments.speed.counting import count_work
from iape.training import collect
from iape.training.drivers import DeviceDriver
from iape.training.minibatches import minibatch_order, step_order, take_minibatch, take_steps
from iape.training.optimizers import make_optimizer
from iape.training.plan import loss_at
from iape.training.step import first_progress

KEY = jax.random.PRNGKey(0)
UNSCALED = {"scale_observations": False, "scale_rewards": False, "reward_scale": 1}


@pytest.fixture(scope="module")
def played():
    """The loop, its state after one iteration, and the rollout that comes next."""
    loop = build(tiny(heads=3, **UNSCALED), env=Countdown()).loop()
    state, _ = jax.jit(loop.iterate)(jax.jit(loop.init)(KEY))
    return loop, state, jax.device_get(jax.jit(partial(next_rollout, loop))(state))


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
    metrics = collect.metrics(loop.plan, rollout.steps)
    assert metrics["episodes"] == done.sum()
    assert metrics["episode_return"] == levels[done].sum()
    assert metrics["episode_length"] == (1 + levels[done] % 3).sum()


def test_replaying_a_minibatch_gives_the_actors_log_probabilities(played):
    loop, state, rollout = played
    batch = take_minibatch(rollout, np.array([1, 0, 0, 1]))
    assert not batch.inputs.first[0].all()
    _, outputs = loop.plan.network.apply(
        state.progress.learner.variables, batch.memory, batch.inputs
    )
    replayed = ensemble.log_prob_of(
        ensemble.consensus(outputs.logits[:-1]), batch.trajectory.actions
    )
    assert_trees_close(replayed, batch.trajectory.behaviour_log_probs, 1e-6)


def test_each_pass_learns_from_every_game_once():
    games = np.asarray(minibatch_order(KEY, 12, 3, epochs=2)) + 4 * np.arange(3)
    assert [sorted(one.ravel()) for one in games.reshape(2, 4, 3)] == [list(range(12))] * 2


def test_the_host_driver_collects_and_learns_as_the_device_does(played):
    loop, state, expected = played
    env = OnHost(Countdown(), first_progress(loop.plan, loop.rates, KEY)[1])
    driver = build(tiny(heads=3, **UNSCALED), env=env).driver(one_device())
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


@pytest.mark.full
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
    step = jax.jit(batch.step).lower(jax.eval_shape(batch.reset, KEY)[0], np.zeros(4, int))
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
        Evaluator(env, loop.plan.network, ensemble.consensus, width=width, max_steps=99).play(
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
    play = Evaluator(Countdown(), loop.plan.network, ensemble.consensus, width=2, max_steps=2).play
    for head, policy in ((0, [1, 0]), (1, [0, 1]), (-1, [1 / 3, 2 / 3])):
        episodes = play(variables, jobs_for(np.array([1, 2]), 1, head), 0)
        assert_trees_close(episodes.policy_sums, 2 * np.array([policy] * 2), 1e-4)
        assert episodes.truncated.tolist() == [False, True]


def test_the_learner_sees_the_cutout_that_the_actor_saw():
    settings = tiny(env="coinrun", method="l2-cutout", heads=1)
    plan, rates = build(settings).plan, build(settings).rates
    blank = np.zeros((8, *plan.network.spec.shape), np.uint8)

    @jax.jit
    def two_steps(key):
        variables = plan.network.initial_variables(key)
        actor, steps = collect.start(plan, blank, np.arange(8), key), []
        for time in range(2):
            outcome = iape.environment.Outcome(
                np.zeros(8), np.zeros(8, bool), np.zeros(8, bool), blank, actor.levels
            )
            seen, choice = (
                actor.inputs.observations,
                collect.choose(plan, variables, actor, key, time),
            )
            actor, step = collect.absorb(plan, rates, variables, actor, choice, outcome, key, time)
            steps.append((seen, step.inputs.observations))
        return steps

    first, second = two_steps(KEY)
    for seen, stored in (first, second):
        assert seen.any()
        assert (seen == stored).all()
    assert (first[0] != second[0]).any()


def test_each_pass_over_shuffled_steps_takes_every_step_once_and_whole(played):
    order = np.asarray(step_order(KEY, 8, 8, 4, epochs=2))
    assert [sorted(one.ravel()) for one in order.reshape(2, -1)] == [list(range(64))] * 2
    assert len(set(order[0].ravel() % 8)) > 4
    batch = take_steps(jax.device_put(played[2]), order[0])
    assert (batch.inputs.observations[:-1, :, 0] == batch.trajectory.levels).all()


def test_keeping_stocking_or_refilling_levels_changes_no_result():
    class Costly(Countdown):
        costly_levels = True

    def play(batch):
        def body(step, carry, _):
            games, outcome = step(carry[1], np.zeros(20, int))
            return (None, games), outcome

        batch = batch.with_tables(batch.make_tables())
        scan = jax.jit(lambda: batch.scan(body, None, batch.reset(KEY)[0], 128)[1])
        return batch.starts, scan()

    for levels, is_kept in ((Levels(7, 300), True), (Levels(7, 10**9), False)):
        (none, expected), (starts, found) = (
            play(DeviceBatch(env, 20, levels)) for env in (Countdown(), Costly())
        )
        assert (none, starts is not None) == (None, is_kept)
        assert_trees_close(found, expected)
        assert_trees_close(play(DeviceBatch(Costly(), 20, levels, stocks_up=True))[1], expected)


@pytest.mark.full
def test_an_accelerator_builds_few_more_levels_than_it_uses_and_trains_as_a_cpu_does():
    experiment = build(tiny(unbounded=True, rollout=128, steps=4096), env=Countdown())
    drivers = [DeviceDriver(experiment.loop(name), one_device()) for name in ("cpu", "gpu")]
    for driver in drivers:
        driver.load(driver.initial(0))
        driver.advance(1), driver.advance(2)
    expected, found = (driver.snapshot() for driver in drivers)
    assert_trees_close(found, expected, 1e-5)
    ahead = drivers[1]._stock.built - found.games.episodes
    assert 0 <= ahead.min() <= ahead.max() <= 64 < found.games.episodes.min()


@pytest.mark.parametrize("name", ["coinrun", "heist"])
def test_on_an_accelerator_no_step_of_a_rollout_has_a_loop_that_depends_on_the_data(name):
    experiment = build(iape.make_settings(env=name, method="infinite"))

    def scans(jaxpr):
        for equation in jaxpr.eqns:
            if equation.primitive.name == "scan":
                yield equation.params
            for inner in jax.extend.core.jaxprs_in_params(equation.params):
                yield from scans(inner)

    def turns(platform):
        loop = experiment.loop(platform)
        program = jax.make_jaxpr(loop.iterate)(jax.eval_shape(loop.init, KEY))
        rollout = next(
            s for s in scans(program.jaxpr) if s["length"] == experiment.settings.rollout
        )
        return count_work(rollout["jaxpr"].jaxpr).turns

    assert turns("gpu") < turns("cpu") == np.inf


def test_each_rate_is_read_from_the_argument_and_none_is_compiled_in():
    def program(**changes):
        loop = build(
            tiny(env="maze", loss="ppo", bonus="count", optimizer="muon", **changes)
        ).loop()
        state = jax.eval_shape(loop.init, KEY)
        step = jax.jit(lambda rates, state: replace(loop, rates=rates).iterate(state))
        return loop.rates, step.lower(loop.rates, state).as_text()

    rates, text = program(novelty_bonus=1, value_clip=0.2, w_max=3)
    assert None not in rates
    assert program(**{name: 0.75 * rate for name, rate in rates._asdict().items()})[1] == text


def test_a_users_loss_gets_plain_floats():
    for loss, is_traced in (
        (None, True),
        (lambda outputs, _, settings: outputs.values.sum(), False),
    ):
        experiment = build(tiny(), loss=loss)
        settings = loss_at(experiment.plan.loss, jax.device_put(experiment.rates)).settings
        assert isinstance(settings.gamma, jax.Array) == is_traced


def test_infinite_draws_from_all_levels_and_l2_from_its_own():
    for method, is_own in (("infinite", False), ("l2", True)):
        loop = iape.make_loop(tiny(method=method, heads=1))
        assert (np.asarray(loop.batch.reset(KEY)[0].games.levels) < 6).tolist() == [is_own] * 8


def test_unbounded_training_never_draws_a_validation_level():
    settings = tiny(method="infinite", validation_levels=10)
    assert settings.drawn_range == (0, 1_900_000_000)
    assert tiny(method="infinite", validation_levels=10, validation_start=50).drawn_range == (
        60,
        2 * 10**9 - 60,
    )


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"method": "iape"}, [0.5, 0.5]),
        ({"method": "ensemble"}, [1, 1]),
        ({"actor": "owner"}, [1, 1]),
        ({"loss": "leep"}, [1, 1]),
    ],
)
def test_the_policy_that_is_named_collects_the_data(given, expected):
    plan = build(tiny(bandit_actions=2, **given)).plan
    variables = jax.device_get(jax.jit(plan.network.initial_variables)(KEY))
    variables["params"]["policy"]["own"]["bias"] = np.float32([[500, 0], [0, 500]])
    actor = collect.start(plan, np.zeros((2, 2), np.float32), np.arange(2), KEY)
    choice = jax.jit(partial(collect.choose, plan))(variables, actor, KEY, 0)
    assert np.exp(choice.log_probs) == pytest.approx(expected)


def optimizer_of(settings):
    experiment = build(settings)
    return make_optimizer(experiment.plan, experiment.rates, epochs=1)


def test_the_gradient_is_clipped_before_adam_sees_it():
    optimizer = optimizer_of(tiny(max_grad_norm=0.25, method="base", heads=1))
    weights, gradients = ({"policy": np.array(x, "f")} for x in ([0, 0], [30, 40]))
    _, state = optimizer.update(gradients, optimizer.init(weights), weights)
    assert_trees_close(optax.tree.get(state, "mu")["policy"], 0.1 * np.array([0.15, 0.2]), 1e-6)


def test_muon_takes_orthogonal_steps_for_the_hidden_matrices_alone():
    settings = tiny(optimizer="muon", l2=0, heads=1, muon_rate=0.1, learning_rate=0.001)
    optimizer = optimizer_of(settings)
    gradient = np.random.default_rng(0).normal(size=(40, 4)).astype("f") * [1, 2, 5, 10]
    gradients = {name: {"kernel": gradient} for name in ("encoder", "policy")}
    steps, _ = jax.jit(optimizer.update)(gradients, optimizer.init(gradients))
    assert np.linalg.svdvals(steps["encoder"]["kernel"]) == pytest.approx([0.1] * 4, abs=0.035)
    assert_trees_close(steps["policy"]["kernel"], -0.001 * np.sign(gradient), 1e-5)


@pytest.mark.full
def test_evaluation_shares_no_randomness_with_the_bandit_at_seed_0():
    """A uniform policy's 8 plays pay 0.45 each. With shared keys, one repeat got 3.73."""
    experiment = build(tiny(heads=1))
    network = experiment.plan.network
    variables = jax.tree.map(np.zeros_like, jax.jit(network.initial_variables)(KEY))
    for old_repeats in (0, 1):
        evaluator = Evaluator(
            experiment.env,
            network,
            ensemble.consensus,
            width=5000,
            max_steps=9,
            format_1_repeats=old_repeats,
        )
        returns = evaluator.play(variables, jobs_for(np.arange(20_000), 4), seed=0).returns
        assert returns.reshape(-1, 4).mean(axis=0) == pytest.approx([3.6] * 4, abs=0.035)


def test_the_novelty_bonus_pays_for_first_visits_and_is_in_no_return():
    class Shuttle(Countdown):
        """Its five steps go from place 0 to 40, 1, 40, 0 and 2."""

        num_places = 41

        def step(self, state, action):
            return (state[0], state[1] + 1), jax.numpy.float32(1), state[1] == 4

        def player_place(self, state):
            return jax.numpy.array([0, 40, 1, 40, 0, 2])[state[1]]

    loop = build(tiny(novelty_bonus=0.5, rollout=10, **UNSCALED), env=Shuttle()).loop()
    rollout = jax.jit(lambda: next_rollout(loop, loop.init(KEY)))()
    assert rollout.steps.trajectory.rewards[:, 0].tolist() == [1.5, 1.5, 1, 1, 1.5] * 2
    assert collect.metrics(loop.plan, rollout.steps)["episode_return"] == 2 * 5 * 8
