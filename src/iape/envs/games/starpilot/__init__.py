"""Procgen's StarPilot on the device, level for level."""

from iape.envs.games.starpilot.env import StarPilot

__all__ = ["StarPilot"]
