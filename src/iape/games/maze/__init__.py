"""Procgen's Maze on the device, level for level."""

from iape.games.maze.env import Maze

__all__ = ["Maze"]
