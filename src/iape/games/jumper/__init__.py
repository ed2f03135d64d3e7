"""Procgen's Jumper on the device, level for level."""

from iape.games.jumper.env import Jumper

__all__ = ["Jumper"]
