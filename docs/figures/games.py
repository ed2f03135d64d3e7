"""Draws games.jpg: python docs/figures/games.py"""

from pathlib import Path

import jax
import numpy as np
from PIL import Image

import iape
from iape.games import GAMES

# The mode, the level, and how many steps the blind policy takes first.
SCENES = {"coinrun": ("hard", 4, 14), "maze": ("easy", 7, 0), "heist": ("hard", 5, 0)}
SCENES |= {"miner": ("easy", 3, 0), "bigfish": ("easy", 2, 70), "starpilot": ("easy", 3, 70)}
SCENES |= {"plunder": ("easy", 1, 120), "bossfight": ("easy", 4, 22), "fruitbot": ("easy", 2, 12)}
SCENES |= {"leaper": ("easy", 7, 0), "chaser": ("easy", 1, 53), "caveflyer": ("easy", 6, 3)}
SIDE, MARGIN, COLUMNS = 256, 2, 8

pictures = []
for name in GAMES:
    mode, level, steps = SCENES.get(name, ("easy", 5, 0))
    env = iape.envs.make(name, mode=mode, observation="pixels")
    state, step = jax.jit(env.reset)(level), jax.jit(env.step)
    for action in np.random.default_rng(0).choice(15, steps, p=env.blind_policy):
        state = step(state, action)[0]
    margins = ((MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0))
    pictures.append(np.pad(env.render(state, SIDE), margins, constant_values=255))
rows = [np.hstack(pictures[start : start + COLUMNS]) for start in range(0, len(GAMES), COLUMNS)]
Image.fromarray(np.vstack(rows)).save(Path(__file__).with_suffix(".jpg"), quality=90, subsampling=0)
