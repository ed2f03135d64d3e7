"""The contract that every environment keeps."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from iape.environment import MAX_LEVEL, Environment, HostEnvironment, HostPlayer
from iape.envs.player import player_of
from iape.errors import InputError
from iape.observations import ObservationSpec
from iape.parts import fingerprints
from iape.parts.source import blamed, describe

MAX_ACTIONS = 1_000_000
PROBED_LEVELS = (0, 1, 2, 3, 4, 5, 2_000_000_000, MAX_LEVEL)
PROBED_STEPS = 100
Episode = list[tuple[Any, ...]]


class Probe(NamedTuple):
    """The start of an episode on a few levels, and whether a second player got the same."""

    episodes: list[Episode]
    repeatable: bool

    def why_no_levels(self) -> str | None:
        if not self.repeatable:
            return (
                "the same seed and actions gave two different episodes, so this environment has "
                "no fixed levels, and its gap does not measure generalization"
            )
        first, *others = self.episodes
        if others and all(_same(first, other) for other in others):
            return (
                f"{len(self.episodes)} seeds gave the very same episode: if this environment "
                "ignores its seed, it has one level, and its gap does not measure generalization"
            )
        return None


def check_env(env: Any) -> None:
    """Raises InputError with the first thing that is wrong, in its shapes or in a few episodes."""
    label = f"the environment {type(env).__name__}"
    check_shapes(label, env)
    check_episodes(label, env, PROBED_LEVELS)


def check_episodes(label: str, env: Any, levels: Sequence[int]) -> Probe:
    with blamed(f"{label} fails when it is played"):
        found = probe(env, levels)
    for level, episode in zip(levels, found.episodes, strict=True):
        for observation, reward, _ in episode:
            if observation.shape != env.spec.shape or observation.dtype != env.spec.dtype:
                raise InputError(f"{label} shows {describe(observation)}, and its spec differs")
            if not np.isfinite(observation).all() or not np.isfinite(reward):
                raise InputError(
                    f"{label} gives an observation or a reward that is not finite on level {level}"
                )
    if not found.repeatable:
        raise InputError(
            f"{label} is not a function of its level (its seed) and the actions: "
            "the same ones gave two different episodes"
        )
    return found


def check_shapes(label: str, env: Any) -> None:
    """All that can be known without compiling or playing."""
    if not isinstance(env, Environment | HostEnvironment):
        raise InputError(
            f"{label} must be an instance of iape.envs.Environment, not {describe(env)}"
        )
    actions, spec = getattr(env, "num_actions", None), getattr(env, "spec", None)
    if not isinstance(actions, int | np.integer) or not 1 <= actions <= MAX_ACTIONS:
        raise InputError(f"{label} must set num_actions to an integer from 1 to {MAX_ACTIONS:,}")
    if not isinstance(spec, ObservationSpec):
        raise InputError(f"{label} must set spec to an iape.envs.ObservationSpec(shape, dtype)")
    if spec.size < 1 or np.prod(spec.picture or 0) > spec.size:
        raise InputError(f"{label} has a spec that is empty, or smaller than its picture")
    if isinstance(env, Environment):
        _check_functions(label, env)


def _check_functions(label: str, env: Environment) -> None:
    def traced(name: str, *arguments: Any) -> Any:
        with blamed(f"{label}: `{name}` fails under jit"):
            found = jax.eval_shape(lambda *given: getattr(env, name)(*given), *arguments)
        batches = jax.tree.map(lambda x: jax.ShapeDtypeStruct((2, *x.shape), x.dtype), arguments)
        with blamed(f"{label}: `{name}` fails under vmap"):
            jax.eval_shape(jax.vmap(getattr(env, name)), *batches)
        return found

    integer = jax.ShapeDtypeStruct((), jnp.int32)
    state = traced("reset", integer)
    if not jax.tree.leaves(state):
        raise InputError(f"{label}: `reset` must return the state, as one or more arrays")
    result = traced("step", state, integer)
    if not isinstance(result, tuple) or len(result) != 3:
        raise InputError(f"{label}: `step` must return (state, reward, done)")
    after, reward, done = result
    if jax.tree.structure(after) != jax.tree.structure(state):  # type: ignore[operator]
        raise InputError(f"{label}: `step` must return a state with the structure of `reset`'s")
    for (path, old), new in zip(
        jax.tree.leaves_with_path(state), jax.tree.leaves(after), strict=True
    ):
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            raise InputError(
                f"{label}: `step` changes state{jax.tree_util.keystr(path)} from {describe(old)} "
                f"to {describe(new)}"
            )
    if getattr(reward, "shape", None) != ():
        raise InputError(f"{label}: `step` must return a scalar reward, not {describe(reward)}")
    if getattr(done, "shape", None) != () or done.dtype != bool:
        raise InputError(f"{label}: `step` must return done as one bool, not {describe(done)}")
    seen, spec = traced("observe", state), env.spec
    if (getattr(seen, "shape", None), getattr(seen, "dtype", None)) != (spec.shape, spec.dtype):
        raise InputError(
            f"{label}: `observe` returns {describe(seen)}, but its spec says {describe(spec)}"
        )
    won = traced("succeeded", state, jax.ShapeDtypeStruct((), jnp.float32))
    if won is not None and getattr(won, "shape", None) != ():
        raise InputError(f"{label}: `succeeded` must return one bool, not {describe(won)}")
    cut = traced("was_truncated", state)
    if cut is not None and (getattr(cut, "shape", None) != () or cut.dtype != bool):
        raise InputError(f"{label}: `was_truncated` must return one bool, not {describe(cut)}")
    if env.num_places is not None:
        place = traced("player_place", state)
        if getattr(place, "shape", None) != () or not jnp.issubdtype(place.dtype, jnp.integer):
            raise InputError(f"{label}: `player_place` must return one integer")


def probe(env: Environment | HostEnvironment, levels: Sequence[int]) -> Probe:
    actions = np.random.default_rng(0).integers(env.num_actions, size=PROBED_STEPS).tolist()
    with closing(player_of(env)) as one, closing(player_of(env)) as other:
        episodes = [_play(one, level, actions) for level in levels]
        # In another order, to show what leaks from one episode into the next.
        again = [_play(other, level, actions) for level in reversed(levels)]
    return Probe(episodes, all(map(_same, episodes, reversed(again))))


def _play(player: HostPlayer, level: int, actions: list[int]) -> Episode:
    episode: Episode = [(player.reset(level), 0.0, False)]
    for action in actions:
        episode.append(player.step(action)[:3])
        if episode[-1][2]:
            break
    return episode


def _same(one: Episode, other: Episode) -> bool:
    return len(one) == len(other) and all(
        np.array_equal(left, right, equal_nan=True)
        for steps in zip(one, other, strict=True)
        for left, right in zip(*steps, strict=True)
    )


def probe_env(env: Environment, told: Any) -> fingerprints.Probe:
    """The first steps of a few levels."""

    def play(tables: Any, level: Any, actions: Any) -> Any:
        own = env.with_tables(tables)

        def step(carry: Any, action: Any) -> Any:
            state, reward, done = own.step(carry[0], action)
            ending = own.was_truncated(state), own.succeeded(state, carry[1] + reward)
            place = own.num_places and own.player_place(state)
            return (state, carry[1] + reward), (own.observe(state), reward, done, ending, place)

        return jax.lax.scan(step, (own.reset(level), jnp.float32(0)), actions)[1]

    levels = np.array(PROBED_LEVELS, np.int32)
    actions = np.random.RandomState(0).randint(env.num_actions, size=(len(levels), PROBED_STEPS))
    arguments = env.tables(), levels, actions.astype(np.int32)
    return fingerprints.Probe(jax.vmap(play, (None, 0, 0)), arguments, (told, str(env.version)))


def truncates(env: Environment | HostEnvironment) -> bool:
    if isinstance(env, HostEnvironment):
        return env.truncates
    if type(env).was_truncated is Environment.was_truncated:
        return False
    return jax.eval_shape(lambda: env.was_truncated(env.reset(jnp.int32(0)))) is not None
