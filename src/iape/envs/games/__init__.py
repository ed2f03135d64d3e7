"""Procgen's games on the device, level for level. Each is one folder, and one line of GAMES."""

from iape.envs.games import coinrun, heist, maze, miner
from iape.envs.games.engine.game import Game

GAMES: dict[str, type[Game]] = {
    "coinrun": coinrun.CoinRun,
    "maze": maze.Maze,
    "heist": heist.Heist,
    "miner": miner.Miner,
}
