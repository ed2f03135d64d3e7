"""Instance-based generalization in reinforcement learning. docs/api.md lists the public names."""

import importlib
from typing import TYPE_CHECKING, Any

from iape import ensemble, envs, returns
from iape.errors import InputError, RunError

if TYPE_CHECKING:
    from iape import losses
    from iape.agents.agent import Agent, load_agent
    from iape.config.settings import Settings, make_settings
    from iape.evaluation.film import save_gif
    from iape.evaluation.revisit import evaluate, record
    from iape.runs.build import make_loop
    from iape.runs.train import train

__all__ = [
    "Agent",
    "InputError",
    "RunError",
    "Settings",
    "ensemble",
    "envs",
    "evaluate",
    "load_agent",
    "losses",
    "make_loop",
    "make_settings",
    "record",
    "returns",
    "save_gif",
    "train",
]

# Imported on first use, so that the maths and the environments load without Flax, Orbax or plots.
_MODULES = {
    "Agent": "agents.agent",
    "load_agent": "agents.agent",
    "evaluate": "evaluation.revisit",
    "record": "evaluation.revisit",
    "save_gif": "evaluation.film",
    "make_loop": "runs.build",
    "make_settings": "config.settings",
    "Settings": "config.settings",
    "train": "runs.train",
}


def __getattr__(name: str) -> Any:
    if name == "losses":
        return importlib.import_module("iape.losses")
    if name not in _MODULES:
        raise AttributeError(f"module 'iape' has no attribute {name!r}")
    return getattr(importlib.import_module(f"iape.{_MODULES[name]}"), name)
