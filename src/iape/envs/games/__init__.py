"""Procgen's games on the device, level for level. Each is a file or a folder, and a line here."""

from iape.envs.games.bigfish import BigFish
from iape.envs.games.bossfight import BossFight
from iape.envs.games.caveflyer import CaveFlyer
from iape.envs.games.chaser import Chaser
from iape.envs.games.climber import Climber
from iape.envs.games.coinrun import CoinRun
from iape.envs.games.dodgeball import Dodgeball
from iape.envs.games.engine.game import Game
from iape.envs.games.fruitbot import FruitBot
from iape.envs.games.heist import Heist
from iape.envs.games.jumper import Jumper
from iape.envs.games.leaper import Leaper
from iape.envs.games.maze import Maze
from iape.envs.games.miner import Miner
from iape.envs.games.ninja import Ninja
from iape.envs.games.plunder import Plunder
from iape.envs.games.starpilot import StarPilot

GAMES: dict[str, type[Game]] = {
    "coinrun": CoinRun,
    "maze": Maze,
    "heist": Heist,
    "miner": Miner,
    "bigfish": BigFish,
    "starpilot": StarPilot,
    "plunder": Plunder,
    "bossfight": BossFight,
    "fruitbot": FruitBot,
    "leaper": Leaper,
    "dodgeball": Dodgeball,
    "chaser": Chaser,
    "climber": Climber,
    "ninja": Ninja,
    "caveflyer": CaveFlyer,
    "jumper": Jumper,
}
