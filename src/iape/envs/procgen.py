"""The 16 Procgen games, through EnvPool."""

from typing import Any

import numpy as np

from iape.envs.interface import HostEnvironment, HostStep, Levels, Outcome, check_level
from iape.errors import InputError, choose
from iape.observations import ObservationSpec

GAMES = (
    *("bigfish", "bossfight", "caveflyer", "chaser", "climber", "coinrun", "dodgeball"),
    *("fruitbot", "heist", "jumper", "leaper", "maze", "miner", "ninja", "plunder", "starpilot"),
)
# Procgen's `exploration` is not here: it is hard mode on one fixed level, with none to test on.
GAMES_BY_MODE = {
    "easy": GAMES,
    "hard": GAMES,
    "extreme": ("chaser", "dodgeball", "leaper", "starpilot"),
    "memory": ("caveflyer", "dodgeball", "heist", "jumper", "maze", "miner"),
}


class Procgen(HostEnvironment):
    num_actions = 15
    spec = ObservationSpec((64, 64, 3), "uint8", (64, 64, 3))
    engine = "envpool"

    def __init__(self, game: str, mode: str = "easy", paint_vel_info: bool = False) -> None:
        # EnvPool aborts the process on a bad option, so everything is checked first.
        game = choose("--env: the Procgen game", game, GAMES)
        modes = [name for name, games in GAMES_BY_MODE.items() if game in games]
        mode = choose(f"for {game}, --mode", mode, modes)
        self._task = f"{game.capitalize()}{mode.capitalize()}-v0"
        self._paint_vel_info = paint_vel_info
        self._envpool = _import_envpool(self._task)

    def pool(self, levels: Levels, seeds: list[int]) -> Any:
        check_level(levels.start)
        check_level(levels.stop - 1)
        return self._envpool.make_gymnasium(
            self._task,
            num_envs=len(seeds),
            seed=seeds,
            start_level=levels.start,
            num_levels=levels.size,
            channel_first=False,
            paint_vel_info=self._paint_vel_info,
        )

    def player(self) -> "ProcgenPlayer":
        return ProcgenPlayer(self)

    def batch(self, size: int, levels: Levels, seed: np.random.SeedSequence) -> "ProcgenBatch":
        return ProcgenBatch(self.pool(levels, (seed.generate_state(size) >> 1).tolist()))


class ProcgenPlayer:
    """EnvPool cannot be told a level, so each episode gets a pool that has only that one."""

    def __init__(self, env: Procgen) -> None:
        self._env = env
        self._pool: Any = None

    def reset(self, level: int) -> np.ndarray:
        self._pool = self._env.pool(Levels(level, 1), seeds=[0])
        return self._pool.reset()[0][0]

    def step(self, action: int) -> HostStep:
        frames, rewards, won_or_lost, timed_out, info = self._pool.step(
            np.array([action], np.int32)
        )
        done = bool(won_or_lost[0] or timed_out[0])
        return HostStep(frames[0], rewards[0], done, False, bool(info["prev_level_complete"][0]))

    def close(self) -> None:
        self._pool = None


class ProcgenBatch:
    def __init__(self, pool: Any) -> None:
        self._pool = pool

    def reset(self) -> tuple[np.ndarray, np.ndarray]:
        frames, info = self._pool.reset()
        return frames, info["level_seed"]

    def step(self, actions: np.ndarray) -> Outcome:
        frames, rewards, won_or_lost, timed_out, info = self._pool.step(actions)
        done = won_or_lost | timed_out  # The benchmark's time limit ends an episode for good.
        levels = info["level_seed"]
        if done.any():
            # Left alone, EnvPool would spend the next step on the reset and ignore its action.
            first_frames, first = self._pool.reset(np.flatnonzero(done).astype(np.int32))
            frames[first["env_id"]] = first_frames
            levels[first["env_id"]] = first["level_seed"]
        return Outcome(rewards, done, np.zeros_like(done), frames, levels)

    def close(self) -> None:
        self._pool = None


def _import_envpool(task: str) -> Any:
    try:
        import envpool

        envpool.make_spec(task)  # Loads the engine, and with it Qt.
    except ImportError as error:
        if "qt" in str(error).lower():
            raise InputError(
                "this EnvPool build needs Qt 5: install it with `sudo apt-get install libqt5gui5`"
            ) from error
        raise InputError(
            f"Procgen needs EnvPool ({error}): install it with `pip install 'envpool>=1.2.5'`"
        ) from error
    return envpool
