"""Plays every listed level exactly K times, each episode to its end.

An episode's randomness comes from its level and repeat alone, so the batch size changes nothing.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape import ensemble, streams
from iape.environment import Environment, HostEnvironment, HostPlayer
from iape.envs.batching import select
from iape.errors import RunError
from iape.hardware import hosts
from iape.networks import Inputs, Network

WHOLE_ENSEMBLE = -1
Rows = dict[str, Any]
Watch = Callable[[Rows], None]
LAST = "last_"  # Before an array's name, it asks for what each episode ends on.
SEGMENT = 16  # Steps between looks at which slots are free.


class Jobs(NamedTuple):
    """Episodes to play."""

    levels: Any
    repeats: Any
    heads: Any  # The one head that plays, or WHOLE_ENSEMBLE.


class Episodes(NamedTuple):
    returns: Any
    lengths: Any
    successes: Any  # 1, 0, or NaN where the environment has no notion of success.
    truncated: Any
    policy_sums: Any  # [..., A]: the policy's probabilities, summed over the steps.


class Slots(NamedTuple):
    """A batch of episodes in progress."""

    jobs: Jobs
    playing: Array
    memory: Any
    previous_actions: Array
    episodes: Episodes


def jobs_for(levels: np.ndarray, repeats: int, head: int = WHOLE_ENSEMBLE) -> Jobs:
    listed = np.repeat(levels, repeats).astype(np.int32)
    return Jobs(
        listed, np.tile(np.arange(repeats, dtype=np.int32), len(levels)), np.full_like(listed, head)
    )


class Evaluator:
    def __init__(
        self,
        env: Environment | HostEnvironment,
        network: Network,
        policy: ensemble.Policy,
        *,
        width: int,
        max_steps: int,
        greedy: bool = False,
        random_share: float = 0.0,
        format_1_repeats: int = 0,
        keeps: Sequence[str] = (),  # What `play` shows to its `watch`.
    ) -> None:
        self._keeps, self._random_share = keeps, random_share
        self._camera: Any = env.in_pixels() if "pixels" in keeps else None
        env = env.keeping_all() if self._camera else env  # type: ignore[union-attr]
        self._greedy, self._format_1_repeats = greedy, format_1_repeats
        self.env, self._network, self._policy = env, network, policy
        self._width, self._max_steps = width, max_steps
        shown: Any = self._camera or env
        self._tables = jax.device_put(shown.tables()) if isinstance(env, Environment) else None
        self._segment = jax.jit(self._device_segment)
        self._jitted = (jax.jit(self._load), jax.jit(self._act), jax.jit(self._score))

    def play(self, variables: Any, jobs: Jobs, seed: int, watch: Watch | None = None) -> Episodes:
        """The episodes, as NumPy arrays in the order of `jobs`. Several hosts share them.

        `watch` gets steps as they are played, one a row, with the index of each one's job. After
        an episode's steps it gets, in a call of their own, any arrays of what it ended on.
        """
        shares = np.array_split(np.arange(len(jobs.levels)), jax.process_count())
        with hosts.together():
            own = self._play_alone(variables, _rows(jobs, shares[jax.process_index()]), seed, watch)
        episodes = Episodes(*map(np.concatenate, zip(*hosts.from_all(own), strict=True)))
        if (broken := ~np.isfinite(episodes.returns)).any():
            raise RunError(
                "in evaluation, an observation, a reward or the policy is not finite (NaN or "
                f"infinite) on level {jobs.levels[broken][0]}, so there is no result; "
                "the checkpoints are kept"
            )
        return episodes

    def _play_alone(self, variables: Any, jobs: Jobs, seed: int, watch: Watch | None) -> Episodes:
        key = jax.random.PRNGKey(seed)
        # All are tied to one device, so that weights from the host compile nothing new.
        variables = jax.device_put(variables, key.device)
        total = len(jobs.levels)
        results = jax.tree.map(np.array, self._blank_episodes(total))
        if not total:
            return results
        assigned = np.zeros(self._width, int)
        slots = self._fresh(_rows(jobs, assigned), np.zeros(self._width, bool))
        playing, started = np.zeros(self._width, bool), 0
        games, advance = self._open()
        slots = jax.device_put(slots, key.device)
        games = jax.device_put(games, key.device) if isinstance(self.env, Environment) else games
        while started < total or playing.any():
            free = np.flatnonzero(~playing)[: total - started]
            assigned[free] = started + np.arange(len(free))
            started += len(free)
            loading = np.isin(np.arange(self._width), free)
            (slots, games), rows = advance(
                variables, key, slots, games, _rows(jobs, assigned), loading
            )
            was_playing, playing = playing | loading, np.asarray(slots.playing)
            ended = was_playing & ~playing
            if watch is not None:
                rows = jax.device_get(rows)
                last = {name: rows.pop(name)[ended] for name in [*rows] if name.startswith(LAST)}
                when, slot = np.nonzero(rows.pop("playing"))
                watch({"jobs": assigned[slot], **{k: v[when, slot] for k, v in rows.items()}})
                if last:
                    watch({"jobs": assigned[ended], **last})
            for column, values in zip(results, slots.episodes, strict=True):
                column[assigned[ended]] = np.asarray(values)[ended]
        if isinstance(self.env, HostEnvironment):
            for player in games[0]:
                player.close()
        return results

    def _open(self) -> tuple[Any, Callable[..., Any]]:
        """The games, and what plays them for a while."""
        env = self.env
        if isinstance(env, HostEnvironment):
            observations = np.zeros((self._width, *env.spec.shape), env.spec.dtype)
            return ([env.player() for _ in range(self._width)], observations), self._host_segment
        shapes = jax.eval_shape(jax.vmap(env.reset), np.zeros(self._width, np.int32))
        states = jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)
        return states, lambda *given: self._segment(self._tables, *given)

    def _device_segment(
        self,
        tables: Any,
        variables: Any,
        key: Array,
        slots: Slots,
        states: Any,
        jobs: Jobs,
        loading: Array,
    ) -> tuple[tuple[Slots, Any], Rows]:
        assert isinstance(self.env, Environment)
        env = self.env if self._camera else self.env.with_tables(tables)
        cameras = {"observations": env, "pixels": self._camera and self._camera.with_tables(tables)}
        lasts = {name: own for name, own in cameras.items() if LAST + name in self._keeps}

        def step(carry: tuple[Slots, Any], _: None) -> tuple[tuple[Slots, Any], Rows]:
            slots, seen = self._act(variables, key, carry[0], jax.vmap(env.observe)(carry[1]))
            if self._camera:
                seen["pixels"] = jax.vmap(cameras["pixels"].observe)(carry[1])
            states, rewards, done = jax.vmap(env.step)(carry[1], slots.previous_actions)
            states = select(slots.playing, states, carry[1]) if lasts else states
            successes = jax.vmap(env.succeeded)(states, slots.episodes.returns + rewards)
            if successes is None:
                successes = jnp.full(self._width, jnp.nan)
            cut = jax.vmap(env.was_truncated)(states)
            cut = jnp.zeros_like(done) if cut is None else cut & done
            slots, rows = self._score(slots, seen, rewards, done, cut, successes)
            return (slots, states), rows

        states = jax.lax.cond(
            loading.any(),
            lambda: select(loading, jax.vmap(env.reset)(jobs.levels), states),
            lambda: states,
        )
        after, rows = jax.lax.scan(step, (self._load(slots, jobs, loading), states), length=SEGMENT)
        return after, rows | {LAST + k: jax.vmap(own.observe)(after[1]) for k, own in lasts.items()}

    def _host_segment(
        self,
        variables: Any,
        key: Array,
        slots: Slots,
        games: tuple[list[HostPlayer], np.ndarray],
        jobs: Jobs,
        loading: np.ndarray,
    ) -> tuple[tuple[Slots, Any], Rows]:
        (players, observations), (load, act, score) = games, self._jitted
        for slot in np.flatnonzero(loading):
            observations[slot] = players[slot].reset(int(jobs.levels[slot]))
        slots, seen = act(variables, key, load(slots, jobs, loading), observations.copy())
        actions = np.asarray(slots.previous_actions)
        results = np.zeros((4, self._width), np.float32)
        for slot in np.flatnonzero(slots.playing):
            step = players[slot].step(int(actions[slot]))
            observations[slot] = step.observation
            success = np.nan if step.success is None else step.success
            results[:, slot] = step.reward, step.done, step.truncated, success
        slots, rows = score(slots, seen, results[0], results[1] > 0, results[2] > 0, results[3])
        rows = {name: np.asarray(row)[None] for name, row in rows.items()}
        last = dict.fromkeys({f"{LAST}observations"} & {*self._keeps}, observations)
        return (slots, games), rows | last

    def _blank_episodes(self, count: int) -> Episodes:
        return Episodes(
            np.zeros(count, np.float32),
            np.zeros(count, np.int32),
            np.zeros(count, np.float32),
            np.zeros(count, bool),
            np.zeros((count, self._network.num_actions), np.float32),
        )

    def _fresh(self, jobs: Jobs, playing: Any) -> Slots:
        memory, actions = self._network.blank_memory(self._width), np.zeros(self._width, np.int32)
        return Slots(jobs, playing, memory, actions, self._blank_episodes(self._width))  # type: ignore[arg-type]

    def _load(self, slots: Slots, jobs: Jobs, loading: Array) -> Slots:
        return select(loading, self._fresh(jobs, loading), slots)

    def _act(
        self, variables: Any, key: Array, slots: Slots, observations: Array
    ) -> tuple[Slots, Rows]:
        jobs, episodes = slots.jobs, slots.episodes
        inputs = Inputs(observations, slots.previous_actions, first=episodes.lengths == 0)
        memory, outputs = self._network.step(variables, slots.memory, inputs)
        policy = select(
            jobs.heads == WHOLE_ENSEMBLE,
            self._policy(outputs.logits, ensemble.head_of(jobs.levels, self._network.heads)),
            ensemble.owner(outputs.logits, jnp.maximum(jobs.heads, 0)),
        )

        if self._greedy and self._random_share:
            policy = jnp.log(jax.nn.one_hot(policy.argmax(axis=1), policy.shape[1]))
        if share := self._random_share:
            policy = jnp.log((1 - share) * jnp.exp(policy) + share / policy.shape[1])

        def sample(level: Array, repeat: Array, time: Array, log_probs: Array) -> Array:
            if self._greedy and not share:
                return log_probs.argmax()
            root = jnp.where(
                repeat < self._format_1_repeats, key, streams.of(key, streams.EVALUATION)
            )
            for_episode = jax.random.fold_in(jax.random.fold_in(root, level), repeat)
            return jax.random.categorical(jax.random.fold_in(for_episode, time), log_probs)

        actions = jax.vmap(sample)(jobs.levels, jobs.repeats, episodes.lengths, policy)
        sums = episodes.policy_sums + jnp.where(slots.playing[:, None], jnp.exp(policy), 0)
        seen = observations.reshape(self._width, -1)
        finite = jnp.isfinite(seen).all(axis=1) & jnp.isfinite(jnp.exp(policy)).all(axis=1)
        returns = jnp.where(slots.playing & ~finite, jnp.nan, episodes.returns)
        episodes = episodes._replace(returns=returns, policy_sums=sums)
        rows = {"observations": observations, "actions": actions, **outputs._asdict()}
        kept = {name: rows[name] for name in rows.keys() & self._keeps}
        return Slots(jobs, slots.playing, memory, actions, episodes), kept

    def _score(
        self,
        slots: Slots,
        seen: Rows,
        rewards: Array,
        done: Array,
        truncated: Array,
        successes: Array,
    ) -> tuple[Slots, Rows]:
        before = slots.episodes
        cut = ~done & (before.lengths + 1 >= self._max_steps)
        after = Episodes(
            before.returns + rewards,
            before.lengths + 1,
            successes.astype(jnp.float32),
            truncated | cut,
            before.policy_sums,
        )
        episodes = select(slots.playing, after, before)
        going_on = ~done & ~cut & jnp.isfinite(after.returns)
        rows = {"levels": slots.jobs.levels, "repeats": slots.jobs.repeats, "times": before.lengths}
        rows |= {"rewards": rewards.astype(float), "done": done | cut, "truncated": after.truncated}
        kept = {"playing": slots.playing, **rows, **seen} if self._keeps else {}
        return slots._replace(playing=slots.playing & going_on, episodes=episodes), kept


def _rows(jobs: Jobs, indices: np.ndarray) -> Jobs:
    return Jobs(*(column[indices] for column in jobs))
