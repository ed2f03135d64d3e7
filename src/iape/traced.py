"""Settings that are arguments of the compiled program, so that a sweep over them compiles once."""

import dataclasses
from typing import Any, TypeVar

import jax

Numbers = dict[str, Any]
Part = TypeVar("Part")

OF_TRAINING = (
    *("learning_rate", "muon_rate", "adam_epsilon", "max_grad_norm"),
    *("l2", "novelty_bonus", "reward_scale"),
)
OF_THE_LOSS = (
    *("gamma", "w_min", "w_max", "value_weight", "entropy_weight"),
    *("vtrace_clip", "gae_lambda", "ppo_clip", "leep_weight", "value_clip", "advantage_floor"),
)
SWITCHES = ("l2", "novelty_bonus", "value_clip")  # At 0, their work is left out of the program.


def numbers_of(settings: Any, loss_is_built_in: bool) -> Numbers:
    """A user's loss gets plain floats, since it may branch on them."""
    names = OF_TRAINING + (OF_THE_LOSS if loss_is_built_in else ())
    values = {name: float(getattr(settings, name)) for name in names}
    return {name: value for name, value in values.items() if value or name not in SWITCHES}


def with_numbers(part: Part, numbers: Numbers, **others: Any) -> Part:
    """A dataclass, with each field that is named like a number set to it."""
    names = {field.name for field in dataclasses.fields(part)} & numbers.keys()  # type: ignore[arg-type]
    return dataclasses.replace(part, **{n: numbers[n] for n in names}, **others)  # type: ignore[type-var]


def is_on(switch: Any) -> bool:
    return isinstance(switch, jax.Array) or bool(switch)
