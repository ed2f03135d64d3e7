"""Whether a run fits in the memory that it may use."""

import jax
import numpy as np

from iape.environment import Environment
from iape.envs.batching import size_in_bytes
from iape.hardware.limits import Needs, Room, for_evaluation, refuse_beyond
from iape.runs.build import Experiment
from iape.training import by_rows

USERS_ACTIVATION_BYTES = 8  # For each entry of an observation.
BYTES_A_UNIT, BYTES_A_STEP, BYTES_A_GAME = 64, 48, 8192
# The weights, their gradient and update, two moments, and a checkpoint's copy of three of those.
WEIGHT_COPIES = 8
BYTES_A_PROCESS = 1.5e9  # JAX and its compiler.
SMALL_RUN_BYTES = 1e9


def check_memory(experiment: Experiment, room: Room) -> float:
    """Returns how many such runs would fit, each in a process of its own."""
    needs = _needs(experiment, room)
    refuse_beyond("this run", needs, room.size)
    return room.size / (sum(needs.values()) + BYTES_A_PROCESS)


def check_side_by_side(experiment: Experiment, room: Room, workers: int, together: int) -> None:
    """For that many processes in one room, each with that many seeds of the run."""
    each = together * sum(_needs(experiment, room).values()) + BYTES_A_PROCESS * (workers > 1)
    what = f"{workers} workers with {together} seeds each", "lower --workers or --seeds-together"
    refuse_beyond("this study", {what: workers * each}, room.size)


def is_small(experiment: Experiment, room: Room) -> bool:
    """Whether it would leave an accelerator mostly idle."""
    return sum(_needs(experiment, room).values()) <= SMALL_RUN_BYTES * room.devices


def _needs(experiment: Experiment, room: Room) -> Needs:
    devices = room.devices
    settings, env, plan = experiment.settings, experiment.env, experiment.plan
    spec, sizes = env.spec, "lower --num-envs, --rollout or --minibatch"
    units = settings.encoder_units * settings.encoder_layers + settings.heads * env.num_actions
    units += plan.network.memory_units or 0
    a_step = spec.size * getattr(plan.network.encoder, "activation_bytes", USERS_ACTIVATION_BYTES)
    a_step *= settings.encoder_width
    a_step += BYTES_A_UNIT * units + 16 * min(settings.n, settings.rollout)
    frames = (
        spec.size * np.dtype(spec.dtype).itemsize * (2 + plan.settings.cutout if plan.bonus else 1)
    )
    a_game = BYTES_A_GAME + 3 * size_in_bytes(plan.bonus and plan.bonus.blank_carry(1))
    tables = 0
    if isinstance(env, Environment):
        a_game += 3 * size_in_bytes(jax.eval_shape(env.reset, np.int32(0)))
        batch = experiment.loop(room.platform).batch
        kept = batch.kept_bytes()
        a_game += 0 if kept else batch.stock_bytes(settings.rollout) // settings.num_envs
        tables = size_in_bytes(env.tables()) + kept
    weights = size_in_bytes(experiment.variable_shapes())
    rows = 1 if room.platform == "cpu" and by_rows.suits(plan) else settings.rollout + 1
    repeats = settings.episodes + settings.heads * settings.evaluate_heads * (settings.heads > 1)
    episodes = repeats * sum(levels.size for levels in settings.ranges.values())
    return {
        ("a rollout", sizes): settings.rollout_steps * (frames + BYTES_A_STEP)
        + settings.num_envs * a_game,
        ("an update", sizes): settings.minibatch
        * (rows * a_step + (settings.rollout + 1) * frames),
        ("the weights", "lower --memory-units, --encoder-units or --heads"): WEIGHT_COPIES
        * weights
        * devices,
        ("the game's images and levels", "choose another --mode or --observation"): tables
        * (1 + devices),
        **for_evaluation(episodes, env.num_actions),
    }
