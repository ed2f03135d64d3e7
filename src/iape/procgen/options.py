"""Procgen's keywords, and the game and the levels that they stand for."""

import functools
from typing import Any, NamedTuple

from iape.environment import MAX_LEVEL
from iape.envs.registry import in_our_words, make
from iape.errors import InputError, choose
from iape.games import GAMES
from iape.parts.typed import read_count, read_truth

EXPLORATION_LEVELS = {
    "caveflyer": 1259048185,
    "climber": 1561126160,
    "coinrun": 1949448038,
    "heist": 876640971,
    "jumper": 1434825276,
    "leaper": 1318677581,
    "maze": 158988835,
    "ninja": 1123500215,
}


class GameOptions(NamedTuple):
    """Games that agree in these share their compiled code."""

    name: str
    mode: str
    center_agent: bool = True
    use_backgrounds: bool = True
    restrict_themes: bool = False
    use_monochrome_assets: bool = False
    paint_vel_info: bool = False


class Options(NamedTuple):
    game: GameOptions
    start_level: int
    num_levels: int  # 0 is all of them, from level 0 on.
    use_sequential_levels: bool


def read_options(
    name: str,
    distribution_mode: str = "hard",
    num_levels: int | None = None,
    start_level: int | None = None,
    center_agent: bool = True,
    use_backgrounds: bool = True,
    restrict_themes: bool = False,
    use_monochrome_assets: bool = False,
    paint_vel_info: bool = False,
    use_sequential_levels: bool = False,
    use_generated_assets: bool = False,
    debug_mode: int = 0,
    debug: bool = False,
    num_threads: int = 4,
) -> Options:
    """The last two only change Procgen's speed."""
    in_our_words({"use_generated_assets": use_generated_assets, "debug_mode": debug_mode})
    name = choose("env_name", name, GAMES)
    modes = (*GAMES[name].modes, *["exploration"] * (name in EXPLORATION_LEVELS))
    mode = choose(f"for {name}, distribution_mode", distribution_mode, modes)
    if mode == "exploration":
        if num_levels is not None or start_level is not None:
            raise InputError("exploration mode has one level: leave out num_levels and start_level")
        mode, num_levels, start_level = "hard", 1, EXPLORATION_LEVELS[name]
    start = read_count("start_level", start_level or 0, 0, MAX_LEVEL)
    count = read_count("num_levels", num_levels or 0, 0, MAX_LEVEL + 1 - start)
    given = center_agent, use_backgrounds, restrict_themes, use_monochrome_assets, paint_vel_info
    picture = map(read_truth, GameOptions._fields[2:], given)
    is_sequential = read_truth("use_sequential_levels", use_sequential_levels)
    return Options(GameOptions(name, mode, *picture), start, count, is_sequential)


@functools.lru_cache(maxsize=len(GAMES))
def make_game(options: GameOptions, images: Any) -> Any:
    own = options._asdict()
    return make(own.pop("name"), observation="pixels", images=images, **own)
