"""Procgen's Heist on the device, level for level."""

from iape.games.heist.env import Heist

__all__ = ["Heist"]
