"""Procgen's StarPilot on the device, level for level."""

from iape.games.starpilot.env import StarPilot

__all__ = ["StarPilot"]
