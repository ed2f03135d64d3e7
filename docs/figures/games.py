"""Draws games.png: python docs/figures/games.py"""

from pathlib import Path

import jax
import numpy as np
from PIL import Image

import iape

SCENES = {"coinrun": ("hard", 4, 14), "maze": ("easy", 7, 0), "heist": ("hard", 5, 0)}
SCENES |= {"miner": ("easy", 3, 0)}
SCALE, MARGIN, JUMP_RIGHT = 3, 2, 8

pictures = []
for name, (mode, level, steps) in SCENES.items():
    env = iape.envs.make(name, mode=mode, observation="pixels")
    state, step = jax.jit(env.reset)(level), jax.jit(env.step)
    for _ in range(steps):
        state = step(state, JUMP_RIGHT)[0]
    margins = ((0, 0), (MARGIN, MARGIN), (0, 0))
    pictures.append(np.pad(jax.jit(env.observe)(state), margins, constant_values=255))
row = np.concatenate(pictures, axis=1).repeat(SCALE, 0).repeat(SCALE, 1)
Image.fromarray(row).save(Path(__file__).with_suffix(".png"), optimize=True)
