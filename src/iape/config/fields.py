"""Every setting of a run, each declared once. The defaults are Table 3's."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from iape import ensemble
from iape.bonuses.registry import BONUS
from iape.config.presets import BONUS_WEIGHT, METHODS, PRESETS
from iape.environment import MAX_LEVEL
from iape.envs.registry import ENV
from iape.envs.samplers import SAMPLER
from iape.envs.tabular import MAX_ARMS
from iape.errors import choose
from iape.games import GAMES
from iape.losses import LossSettings
from iape.losses.registry import LOSS, MAX_PASSES
from iape.networks.encoders import ENCODER_INITS
from iape.networks.heads import HEAD_INITS
from iape.networks.memories import MEMORY
from iape.networks.network import NORMS
from iape.networks.registry import ENCODER
from iape.parts.declare import MAX_STEPS, SHARE, Declaration, read_field, setting
from iape.parts.fingerprints import LEARNER_VERSION
from iape.parts.options import spelled

KINDS = {kind.name: kind for kind in (ENV, ENCODER, MEMORY, LOSS, BONUS, SAMPLER)}
MAX_WIDTH = 10**6
MAX_EVALUATED_EPISODES = 10_000_000
VALIDATION_START = 1_900_000_000
MODES = ("easy", "hard", "extreme", "memory")
OBSERVATIONS = tuple(dict.fromkeys(name for game in GAMES.values() for name in game.observations))

_LEVEL: dict[str, Any] = {"least": 0, "most": MAX_LEVEL}
_EVERY: dict[str, Any] = {"most": MAX_STEPS, "only_recorded": True}


def _names(kind: str) -> str:
    return f"{', '.join(KINDS[kind].table)}; or your own, as FILE.py:NAME or MODULE:NAME"


def _encoder_name(typed: str) -> str:
    return "auto" if typed.strip().lower() == "auto" else ENCODER.canonical_name(typed)


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    env: str = setting(
        "coinrun",
        f"{_names('env')}. gym:MODULE:ID first imports the module that registers the id.",
        canonical=ENV.canonical_name,
    )
    method: str = setting("base", "A named set of settings.", choices=METHODS)
    preset: str = setting(
        "paper", "A flag overrides the method, which overrides the preset.", choices=PRESETS
    )
    loss: str = setting("iape", f"{_names('loss')}.", canonical=LOSS.canonical_name)
    seed: int = setting(
        0, "Decides the first weights, the levels' order and each action.", **_LEVEL
    )
    steps: int = setting(
        256_000_000, "Environment steps, such as 2M. Rounded up to a rollout.", most=MAX_STEPS
    )
    loss_options: dict[str, Any] = setting({}, "As flags: --loss.NAME VALUE.")


@dataclass(frozen=True, kw_only=True)
class EnvironmentSettings:
    mode: str = setting("easy", "Not every game has every mode.", choices=MODES)
    observation: str = setting("pixels", "For the games on the device.", choices=OBSERVATIONS)
    look: bool = setting(True, "Whether tiles include the level's look.")
    paint_vel_info: bool = setting(False, "Whether pixels show the player's velocity.")
    distinct_actions: bool = setting(
        False, "In Procgen's games, let the agent choose only among actions that differ."
    )
    bandit_actions: int = setting(4, "The bandit's number of arms.", most=MAX_ARMS)
    bandit_horizon: int = setting(8, "The bandit's plays an episode.")
    bandit_p_best: float = setting(0.6, "How often the best arm pays.", **SHARE)
    bandit_p_other: float = setting(0.4, "How often the other arms pay.", **SHARE)
    scale_rewards: bool = setting(False, "Divide rewards by the running deviation of the return.")
    reward_gamma: float | None = setting(
        None, "The discount of that return; by default --gamma.", **SHARE
    )
    reward_scale: float = setting(1.0, "In training, multiply rewards by this.", traced=True)
    bonus: str = setting(
        "none", f"Paid in training alone: {_names('bonus')}.", canonical=BONUS.canonical_name
    )
    bonus_weight: float = setting(
        BONUS_WEIGHT, "Multiplies it, beside the rewards as they are scaled.", least=0, traced=True
    )
    novelty_bonus: float = setting(
        0.0,
        "Paid in training for each place that an episode first enters.",
        least=0,
        is_switch=True,
    )
    env_options: dict[str, Any] = setting({}, "As flags: --env.NAME VALUE.")
    bonus_options: dict[str, Any] = setting({}, "As flags: --bonus.NAME VALUE.")


@dataclass(frozen=True, kw_only=True)
class LevelSettings:
    train_levels: int = setting(
        500, "The number of training levels. If unbounded, only how many are evaluated as `train`."
    )
    train_start: int = setting(0, "The first training level.", **_LEVEL)
    unbounded: bool = setting(False, "Train on the largest range that has no held-out level.")
    validation_levels: int = setting(
        0, "The number of held-out levels to make choices on.", least=0, only_recorded=True
    )
    validation_start: int = setting(
        VALIDATION_START, "The first validation level.", **_LEVEL, only_recorded=True
    )
    test_levels: int = setting(500, "The number of held-out levels to report on.")
    test_start: int = setting(2_000_000_000, "The first test level.", **_LEVEL)
    sampler: str = setting(
        "uniform",
        f"How training levels are drawn: {_names('sampler')}.",
        canonical=SAMPLER.canonical_name,
    )
    sampler_options: dict[str, Any] = setting({}, "As flags: --sampler.NAME VALUE.")


@dataclass(frozen=True, kw_only=True)
class NetworkSettings:
    heads: int = setting(1, "The number of heads. Level i belongs to head i mod this.")
    shared_layer: bool = setting(
        False, "Make each head a shared layer plus a multiple of its own. Not in the paper."
    )
    own_scale: float = setting(
        0.2, "That multiple. In quick, giving it turns the layer on.", least=0
    )
    encoder: str = setting(
        "auto",
        f"{_names('encoder')}. auto follows the observation and the preset.",
        canonical=_encoder_name,
    )
    encoder_units: int = setting(256, "The width of a built-in encoder's output.", most=MAX_WIDTH)
    encoder_layers: int = setting(1, "Its dense layers. All but the first are residual.", most=100)
    encoder_width: int = setting(1, "Multiplies the channels of its convolutions.", most=64)
    memory: str = setting(
        "lstm",
        f"{_names('memory')}. With none, the agent has only the present observation.",
        canonical=MEMORY.canonical_name,
    )
    memory_units: int = setting(256, "The width of the memory.", most=MAX_WIDTH)
    skip: bool = setting(False, "Give the heads the features as well as the belief.")
    norm: str = setting(
        "batch",
        "batch is in the residual blocks and before the heads; layer is around the LSTM.",
        choices=NORMS,
    )
    scale_observations: bool = setting(False, "Standardise observations by running statistics.")
    encoder_options: dict[str, Any] = setting({}, "As flags: --encoder.NAME VALUE.")
    memory_options: dict[str, Any] = setting({}, "As flags: --memory.NAME VALUE.")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    num_envs: int = setting(256, "Games played at once, over all devices and hosts.")
    rollout: int = setting(256, "Steps of each game between rounds of learning.")
    minibatch: int = setting(8, "Sequences an update. It must divide the number of games.")
    shuffle_steps: bool = setting(False, "Without memory: fill each minibatch with shuffled steps.")
    passes: int | None = setting(
        None, "Passes over each rollout; by default the loss's choice.", most=MAX_PASSES
    )
    optimizer: str = setting(
        "adam", "muon leaves all but the hidden matrices to Adam.", choices=("adam", "muon")
    )
    learning_rate: float = setting(
        2e-4, "Adam's. In quick, Muon's moves in proportion.", traced=True
    )
    adam_epsilon: float = setting(1e-8, "Added to the denominator of Adam's step.", traced=True)
    muon_rate: float = setting(
        0.02, "Muon's learning rate, to set it apart from Adam's.", traced=True
    )
    anneal: bool = setting(False, "Lower the rates in a straight line, to 0 at the last step.")
    max_grad_norm: float = setting(
        0.25, "The gradient is scaled down to this norm.", is_bound=True, traced=True
    )
    l2: float = setting(
        0.0,
        "Eq. 33's weight of the squared norm. With muon, the strength of a decay.",
        least=0,
        is_switch=True,
    )
    actor: str = setting(
        "auto",
        "Who collects the data; auto is the loss's choice.",
        choices=("auto", *ensemble.POLICIES),
    )
    encoder_init: str = setting(
        "fan_in", "A built-in encoder's first weights; glorot is OpenAI's.", choices=ENCODER_INITS
    )
    head_init: str = setting(
        "small",
        "The heads' first weights; uniform is the authors', and orthogonal is OpenAI's.",
        choices=HEAD_INITS,
    )
    equal_heads: bool = setting(False, "Without that layer: start all heads from the same weights.")
    slow_heads: bool = setting(
        False, "Without that layer: divide the policy heads' rate by the root of their number."
    )
    head_slowdown: float = setting(
        0.0,
        "Without that layer: also divide the rate of all heads by their number to this power.",
        least=0,
    )
    precision: str = setting(
        "f32", "Of the products in the encoder and the LSTM.", choices=("f32", "bf16")
    )
    cutout: bool = setting(False, "Cover parts of the training observations.")
    init_from: str | None = setting(
        None, "Another run's folder, or expert:GAME, to take the first weights from."
    )
    learner_version: int = setting(
        LEARNER_VERSION,
        "Only a label: that of the release that the run began with.",
        least=1,
        most=LEARNER_VERSION,
    )


@dataclass(frozen=True, kw_only=True)
class RecordSettings:
    episodes: int = setting(
        1, "How often the final evaluation plays each level.", only_recorded=True
    )
    evaluate_heads: bool = setting(
        False,
        "Let each head play the training and test levels alone, as a study does.",
        only_recorded=True,
    )
    max_episode_steps: int = setting(
        10_000, "Evaluation cuts an episode off here, and says so.", only_recorded=True
    )
    curve_every: int = setting(
        8_000_000, "Steps between the learning curve's points; by default a tenth of all.", **_EVERY
    )
    curve_levels: int = setting(128, "The most levels of each split that those play.", **_EVERY)
    log_every: int = setting(65_536, "Steps between rows of metrics.jsonl.", **_EVERY)
    checkpoint_every: int = setting(2_000_000, "Steps between checkpoints.", **_EVERY)
    keep_checkpoints: int = setting(2, "How many are kept.", least=2, only_recorded=True)


@dataclass(frozen=True, kw_only=True)
class Fields(
    RecordSettings,
    LossSettings,
    TrainingSettings,
    NetworkSettings,
    LevelSettings,
    EnvironmentSettings,
    RunSettings,
):
    """A dataclass lists the fields of its last base first."""


# As --help lists them, after the common ones.
GROUPS = {
    "environment": EnvironmentSettings,
    "levels": LevelSettings,
    "network": NetworkSettings,
    "training": TrainingSettings,
    "loss": LossSettings,
    "records": RecordSettings,
}
COMMON = ["env", "mode", "observation", "method", "preset", "loss", "steps", "seed"]
COMMON += ["train_levels", "validation_levels", "test_levels", "precision"]
FIELDS = {field.name: field for field in dataclasses.fields(Fields)}
DECLARED: dict[str, Declaration] = {name: f.metadata["declared"] for name, f in FIELDS.items()}
OPTIONS = {f"{kind}_options": kind for kind in KINDS}
ONLY_RECORDED = {name for name, declared in DECLARED.items() if declared.only_recorded}
TRACED = [name for name, declared in DECLARED.items() if declared.traced or declared.is_switch]


def defaults() -> dict[str, Any]:
    return vars(Fields())


def read_value(name: str, given: Any) -> Any:
    return read_field(FIELDS[name], given)


def read_setting(typed_name: str, given: Any) -> tuple[str, Any]:
    """A setting's proper name and value."""
    name = "mode" if spelled(typed_name) == "distribution_mode" else typed_name
    name = name if name in FIELDS else choose("the setting", name, FIELDS, list_all=False)
    return name, read_value(name, given)


def flattened(values: dict[str, Any]) -> dict[str, Any]:
    """With each option under a name of its own, such as `loss.beta`."""
    flat = {name: value for name, value in values.items() if name not in OPTIONS}
    for name, kind in OPTIONS.items():
        flat |= {f"{kind}.{option}": value for option, value in values.get(name, {}).items()}
    return flat


def nested(flat: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `flattened`."""
    values: dict[str, Any] = {}
    for name, value in flat.items():
        kind, dot, option = name.partition(".")
        if dot:
            kind = choose(f"in --{name}, the part", kind, KINDS)
            values.setdefault(f"{kind}_options", {})[option] = value
        else:
            values[name] = value
    return values
