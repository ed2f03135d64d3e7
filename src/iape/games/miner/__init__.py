"""Procgen's Miner on the device, level for level."""

from iape.games.miner.env import Miner

__all__ = ["Miner"]
