"""OpenAI's `procgen` interface, over our games. docs/procgen.md says what differs."""

import os

import gymnasium

from iape.procgen.env import ENV_NAMES, ProcgenEnv, ProcgenGym3Env

__all__ = ["ENV_NAMES", "ProcgenEnv", "ProcgenGym3Env"]

# Left alone, JAX takes three quarters of a GPU's memory, which a learner beside it needs.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

for _name in ENV_NAMES:
    gymnasium.register(
        f"procgen-{_name}-v0",
        entry_point="iape.procgen.gym:ProcgenGymEnv",
        vector_entry_point="iape.procgen.gym:make_vector",
        kwargs={"env_name": _name},
    )
