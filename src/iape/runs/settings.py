"""Every setting of a run. `presets.make_settings` fills them in from a preset and a method."""

import dataclasses
import math
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from iape.envs.interface import MAX_LEVEL, Levels
from iape.errors import InputError

MAX_EVALUATED_EPISODES = 10_000_000
MAX_UPDATES = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The defaults written here are Table 3's. Make one with `make_settings`, which applies the
    preset and the method: here their names are only labels.
    """

    env: str = "coinrun"
    """coinrun, bandit, procgen:GAME or gym:ID."""
    method: str = "base"
    """base, l2, l2-cutout, iape, ensemble, infinite or ppo."""
    preset: str = "paper"
    """quick, or paper (Table 3). A flag overrides the method, which overrides the preset."""
    loss: str = "iape"
    """iape, vtrace, ppo, leep, path/to/file.py:name or package.module:name."""
    seed: int = 0
    """Decides the first weights, the order of levels and every action."""
    steps: int = 256_000_000
    """Environment steps, such as 2M or 5e5. Rounded up to a whole rollout."""

    mode: str = "easy"
    """easy or hard; some Procgen games also have extreme or memory."""
    observation: str = "pixels"
    """For coinrun: tiles or pixels."""
    look: bool = True
    """Whether tiles include the level's look."""
    paint_vel_info: bool = False
    """Whether pixels show the player's velocity."""
    bandit_actions: int = 4
    """The bandit's number of arms."""
    bandit_horizon: int = 8
    """The bandit's plays an episode."""
    bandit_p_best: float = 0.6
    """How often the best arm pays."""
    bandit_p_other: float = 0.4
    """How often the other arms pay."""

    train_levels: int = 500
    """The number of training levels. If unbounded, only how many are evaluated as `train`."""
    train_start: int = 0
    """The first training level."""
    unbounded: bool = False
    """Train on all levels on the larger side of the test levels."""
    test_levels: int = 500
    """The number of held-out levels."""
    test_start: int = 2_000_000_000
    """The first held-out level. Tune with another, such as 1900M, to keep these unseen."""

    heads: int = 1
    """The number of policy and value heads. Level i belongs to head i mod this."""
    shared_layer: bool = False
    """Make each of several heads a shared layer plus a multiple of its own. Not in the paper."""
    own_scale: float = 0.2
    """That multiple."""
    actor: str = "auto"
    """Who collects the data: consensus, owner, link, or auto for the loss's choice."""
    encoder: str = "auto"
    """impala, small or dense; auto follows the observation and the preset."""
    encoder_units: int = 256
    """The width of the encoder's output."""
    memory_units: int = 256
    """The width of the LSTM."""
    norm: str = "batch"
    """batch (in the residual blocks and before the heads), layer (around the LSTM) or none."""
    precision: str = "f32"
    """f32, or bf16 for the products in the encoder and the LSTM."""
    cutout: bool = False
    """Cover parts of the training observations."""

    num_envs: int = 256
    """Games played at once, over all devices and hosts."""
    rollout: int = 256
    """Steps of each game between rounds of learning."""
    minibatch: int = 8
    """Sequences an update. It must divide the number of games."""
    passes: int | None = None
    """Passes over each rollout; by default the loss's choice."""
    learning_rate: float = 2e-4
    """Adam's."""
    anneal: bool = False
    """Lower the learning rate in a straight line, to 0 at the last step."""
    max_grad_norm: float = 0.25
    """The gradient is scaled down to this norm."""
    l2: float = 0.0
    """The weight of the squared norm of the weights in Eq. 33."""

    gamma: float = 0.99
    """The discount."""
    n: int = 256
    """Steps before the target bootstraps, in Eq. 31."""
    w_min: float = 0.5
    """The lower bound on an importance weight."""
    w_max: float = 2.0
    """The upper bound on an importance weight."""
    value_weight: float = 0.5
    """The weight of the squared value error."""
    entropy_weight: float = 0.0
    """The weight of the entropy bonus."""
    vtrace_clip: float = 1.0
    """For vtrace: the upper bound on each ratio."""
    gae_lambda: float = 0.95
    """For ppo and leep: GAE's lambda."""
    ppo_clip: float = 0.2
    """For ppo and leep: how far the ratio may move from 1."""
    leep_weight: float = 0.1
    """For leep: the weight of KL(link || head)."""

    episodes: int = 1
    """How many times the final evaluation plays each level."""
    evaluate_heads: bool = False
    """Also let each head of an ensemble play every level alone. A study does so by default."""
    max_episode_steps: int = 10_000
    """Evaluation cuts an episode off here, and marks it as truncated."""
    curve_every: int = 8_000_000
    """Steps between the evaluations that make the learning curve."""
    curve_levels: int = 128
    """The most levels of each split that those play."""
    log_every: int = 65_536
    """Steps between rows of metrics.jsonl."""
    checkpoint_every: int = 2_000_000
    """Steps between checkpoints."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = read_value(field.name, getattr(self, field.name))
            object.__setattr__(self, field.name, value)
        self._check_levels()
        if self.num_envs % self.minibatch:
            raise InputError(
                f"--minibatch {self.minibatch} does not divide --num-envs {self.num_envs}"
            )
        if self.bandit_p_other > self.bandit_p_best:
            raise InputError(
                f"--bandit-p-other {self.bandit_p_other} is above "
                f"--bandit-p-best {self.bandit_p_best}"
            )
        if self.updates > MAX_UPDATES:
            raise InputError(f"--steps {self.steps} takes more than {MAX_UPDATES:,} updates")

    def _check_levels(self) -> None:
        train, test = self.train_range, self.test_range
        for name, levels in (("train", train), ("test", test)):
            if levels.stop - 1 > MAX_LEVEL:
                raise InputError(
                    f"--{name}-start {levels.start} with --{name}-levels {levels.size} "
                    f"passes the last level, {MAX_LEVEL}"
                )
            if levels.size * self.episodes > MAX_EVALUATED_EPISODES:
                raise InputError(
                    f"--{name}-levels {levels.size} with --episodes {self.episodes} is more than "
                    f"the {MAX_EVALUATED_EPISODES:,} episodes that can be evaluated "
                    "(for unbounded training, use --method infinite)"
                )
        if train.start < test.stop and test.start < train.stop:
            raise InputError(
                f"the training levels {train.start}-{train.stop - 1} "
                f"(--train-start {train.start}, --train-levels {train.size}) "
                f"overlap the test levels {test.start}-{test.stop - 1} "
                f"(--test-start {test.start}, --test-levels {test.size})"
            )
        if self.heads > self.drawn_range.size:
            raise InputError(
                f"--heads {self.heads} is more than --train-levels {self.train_levels}, "
                "and each head needs a level"
            )

    @property
    def train_range(self) -> Levels:
        return Levels(self.train_start, self.train_levels)

    @property
    def test_range(self) -> Levels:
        return Levels(self.test_start, self.test_levels)

    @property
    def drawn_range(self) -> Levels:
        """The levels that training draws from."""
        if not self.unbounded:
            return self.train_range
        above = Levels(self.test_range.stop, MAX_LEVEL + 1 - self.test_range.stop)
        return max(Levels(0, self.test_start), above, key=lambda levels: levels.size)

    @property
    def rollout_steps(self) -> int:
        return self.num_envs * self.rollout

    @property
    def iterations(self) -> int:
        return -(-self.steps // self.rollout_steps)

    @property
    def total_steps(self) -> int:
        return self.iterations * self.rollout_steps

    @property
    def updates(self) -> int:
        return self.iterations * (self.passes or 1) * (self.num_envs // self.minibatch)


TYPES: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(Settings)}
# A number that is not listed here must be above 0.
RANGES = {
    **dict.fromkeys(("seed", "train_start", "test_start"), (0, MAX_LEVEL)),
    **dict.fromkeys(("gamma", "gae_lambda", "w_min", "bandit_p_best", "bandit_p_other"), (0, 1)),
    **dict.fromkeys(
        ("l2", "value_weight", "entropy_weight", "leep_weight", "own_scale"), (0, math.inf)
    ),
    "w_max": (1, math.inf),
}
THOUSANDS = r"[1-9]\d{0,2}(,\d{3})+"
SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9}
TRUTHS = {"true": True, "yes": True, "on": True, "1": True}
TRUTHS |= {"false": False, "no": False, "off": False, "0": False}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def read_value(name: str, given: Any) -> Any:
    """A setting in its own type, from that type or from text as it is typed."""
    kind = TYPES[name]
    if given is None and kind == int | None:
        return None
    if kind is str:
        return str(given).strip()
    if kind is bool:
        if str(given).lower() not in TRUTHS:
            raise InputError(f"{flag(name)} {given} is neither true nor false")
        return TRUTHS[str(given).lower()]
    number = read_number(name, given) if kind is float else read_integer(name, given)
    if name in RANGES:
        low, high = RANGES[name]
        if not low <= number <= high:
            allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise InputError(f"{flag(name)} {given} must be {allowed}")
    elif number <= 0:
        raise InputError(f"{flag(name)} {given} must be positive")
    return float(number) if kind is float else number


def read_number(name: str, given: Any) -> Decimal:
    """Reads 2000000, 2e6, 2M, 2_000_000 and 2,000,000 alike."""
    text = str(given).strip().lower().replace("_", "")
    if re.fullmatch(THOUSANDS, text):
        text = text.replace(",", "")
    match = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?) ?([kmbg]?)", text)
    if not match:
        raise InputError(
            f"{flag(name)} {given} is not a number (forms such as 0.5, 2e6 and 2M are)"
        )
    return Decimal(match[1]) * SUFFIXES[match[2]]


def read_integer(name: str, given: Any) -> int:
    number = read_number(name, given)
    if number != int(number):
        raise InputError(f"{flag(name)} {given} is not a whole number")
    return int(number)


def read_count(name: str, given: Any, least: int = 1) -> int:
    number = read_integer(name, given)
    if number < least:
        raise InputError(f"{flag(name)} {given} must be at least {least}")
    return number
