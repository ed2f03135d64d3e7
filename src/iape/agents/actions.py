"""From the actions that a network chooses among to those of its game, and back."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from iape.errors import InputError
from iape.games.engine.game import NUM_ACTIONS

NEVER = -1e9  # A logit. Infinity would make an entropy NaN.
Choices = tuple[int, ...]


def in_games_actions(choices: Choices, logits: Any) -> Any:
    """[..., len(choices)] -> [..., 15], as NumPy or JAX arrays."""
    chosen = np.arange(NUM_ACTIONS)[:, None] == choices
    where = np.where if isinstance(logits, np.ndarray) else jnp.where
    return where(chosen.any(axis=1), logits[..., chosen.argmax(axis=1)], NEVER)


def as_choice(choices: Choices, action: Any) -> Any:
    """Its place among the choices. A traced action that is not there counts as no action."""
    if not isinstance(action, jax.core.Tracer) and int(action) not in choices:
        raise InputError(f"action {action} is not among those that this agent knows: {choices}")
    matches = jnp.asarray(choices) == action
    return jnp.where(matches.any(), matches.argmax(), -1)
