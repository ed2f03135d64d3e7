"""Procgen's games on the device, level for level. Each is a file or a folder, and a line here."""

from iape.games.bigfish import BigFish
from iape.games.bossfight import BossFight
from iape.games.caveflyer import CaveFlyer
from iape.games.chaser import Chaser
from iape.games.climber import Climber
from iape.games.coinrun import CoinRun
from iape.games.dodgeball import Dodgeball
from iape.games.engine.game import Game
from iape.games.fruitbot import FruitBot
from iape.games.heist import Heist
from iape.games.jumper import Jumper
from iape.games.leaper import Leaper
from iape.games.maze import Maze
from iape.games.miner import Miner
from iape.games.ninja import Ninja
from iape.games.plunder import Plunder
from iape.games.starpilot import StarPilot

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
