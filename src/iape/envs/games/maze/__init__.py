"""Procgen's Maze on the device, level for level."""

from iape.envs.games.maze.env import Maze

__all__ = ["Maze"]
