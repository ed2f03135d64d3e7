"""The 16 Procgen games, through EnvPool."""

from typing import Any, ClassVar

import numpy as np

from iape.environment import Facts, HostEnvironment, HostStep, Levels, Outcome, check_level
from iape.errors import InputError, choose
from iape.games import GAMES
from iape.games.engine.game import action_set
from iape.observations import ObservationSpec

TITLES = tuple(sorted(GAMES))


class Procgen(HostEnvironment):
    spec = ObservationSpec((64, 64, 3), "uint8", (64, 64, 3))
    engine = "envpool"
    trusted = True
    why_no_chosen_levels = (
        "EnvPool cannot be told a level, and a new pool for each episode takes 4 ms and one thread"
    )
    setting_names: ClassVar[dict[str, str]] = {name: name for name in ("mode", "paint_vel_info")}
    fixed_settings: ClassVar[dict[str, Any]] = {"observation": "pixels"}

    def __init__(
        self,
        game: str,
        mode: str = "easy",
        paint_vel_info: bool = False,
        actions: str = "all",
        use_backgrounds: bool = True,
        restrict_themes: bool = False,
        use_monochrome_assets: bool = False,
        center_agent: bool = True,
    ) -> None:
        # EnvPool aborts the process on a bad option, so everything is checked first.
        game = self.canonical_member(game)
        # Procgen's `exploration` is no mode of ours: it is one fixed level, with none to test on.
        self._game = GAMES[game]
        self._mode = mode = choose(f"for {game}, --mode", mode, self._game.modes)
        self.actions = action_set(game, actions, self._game.distinct_actions)
        self.num_actions = len(self.actions)
        self._task = f"{game.capitalize()}{mode.capitalize()}-v0"
        self._options = {
            "paint_vel_info": paint_vel_info,
            "use_backgrounds": use_backgrounds,
            "restrict_themes": restrict_themes,
            "use_monochrome_assets": use_monochrome_assets,
            "center_agent": center_agent,
        }
        self._envpool = _import_envpool(self._task)

    @staticmethod
    def canonical_member(typed: str) -> str:
        return choose("--env: the Procgen game", typed, TITLES)

    @staticmethod
    def facts(game: str, mode: str) -> Facts:
        return GAMES[game].facts(mode)

    def fingerprints(self, levels: np.ndarray) -> list[bytes] | None:
        return self._game(
            self._mode, restrict_themes=self._options["restrict_themes"]
        ).fingerprints(levels)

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
            **self._options,
        )

    def player(self) -> "ProcgenPlayer":
        return ProcgenPlayer(self)

    def batch(self, size: int, levels: Levels, seed: np.random.SeedSequence) -> "ProcgenBatch":
        pool = self.pool(levels, (seed.generate_state(size) >> 1).tolist())
        return ProcgenBatch(pool, self.actions)


class ProcgenPlayer:
    """EnvPool cannot be told a level, so each episode gets a pool that has only that one."""

    def __init__(self, env: Procgen) -> None:
        self._env = env
        self._pool: Any = None

    def reset(self, level: int) -> np.ndarray:
        self._pool = self._env.pool(Levels(level, 1), seeds=[0])
        return self._pool.reset()[0][0]

    def step(self, action: int) -> HostStep:
        frames, rewards, won_or_lost, timed_out, info = self._pool.step(self._env.actions[[action]])
        done = bool(won_or_lost[0] or timed_out[0])
        return HostStep(frames[0], rewards[0], done, False, bool(info["prev_level_complete"][0]))

    def close(self) -> None:
        self._pool = None


class ProcgenBatch:
    def __init__(self, pool: Any, actions: np.ndarray) -> None:
        self._pool, self._actions = pool, actions

    def reset(self) -> tuple[np.ndarray, np.ndarray]:
        frames, info = self._pool.reset()
        return frames, info["level_seed"]

    def step(self, actions: np.ndarray, probs: np.ndarray | None = None) -> Outcome:
        assert probs is None
        frames, rewards, won_or_lost, timed_out, info = self._pool.step(self._actions[actions])
        done = won_or_lost | timed_out  # The benchmark's time limit ends an episode for good.
        levels, last = info["level_seed"], frames
        if done.any():
            frames = frames.copy()
            # Left alone, EnvPool would spend the next step on the reset and ignore its action.
            first_frames, first = self._pool.reset(np.flatnonzero(done).astype(np.int32))
            frames[first["env_id"]] = first_frames
            levels[first["env_id"]] = first["level_seed"]
        return Outcome(rewards, done, np.zeros_like(done), frames, levels, last)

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
