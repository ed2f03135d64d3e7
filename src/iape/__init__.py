"""Instance-based generalization in reinforcement learning. docs/api.md lists the public names."""

import importlib
from typing import TYPE_CHECKING, Any

from iape import ensemble, envs, losses, returns
from iape.errors import InputError, RunError

if TYPE_CHECKING:
    from iape.runs.agent import Agent, load_agent
    from iape.runs.evaluate import evaluate, save_gif
    from iape.runs.experiment import make_loop
    from iape.runs.presets import make_settings
    from iape.runs.settings import Settings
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
    "returns",
    "save_gif",
    "train",
]

# Imported on first use, so that the maths and the environments load without Orbax or Matplotlib.
_MODULES = {
    "Agent": "agent",
    "load_agent": "agent",
    "evaluate": "evaluate",
    "save_gif": "evaluate",
    "make_loop": "experiment",
    "make_settings": "presets",
    "Settings": "settings",
    "train": "train",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'iape' has no attribute {name!r}")
    return getattr(importlib.import_module(f"iape.runs.{_MODULES[name]}"), name)
