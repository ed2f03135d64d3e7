"""Procgen's Heist on the device, level for level."""

from iape.envs.games.heist.env import Heist

__all__ = ["Heist"]
