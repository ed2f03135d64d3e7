"""`ProcgenGym3Env` and `ProcgenEnv`."""

import secrets
import warnings
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, ClassVar

import gymnasium
import numpy as np

from iape.errors import InputError
from iape.games import GAMES
from iape.games.engine.drawn import PIXEL_SPEC
from iape.games.engine.game import NUM_ACTIONS
from iape.parts.typed import read_count, read_integer
from iape.procgen import saving
from iape.procgen.engine import GIVE_UP, Engine
from iape.procgen.options import read_options

ENV_NAMES = sorted(GAMES)
FRAMES_A_SECOND = 15
# The keys that each action stands for.
COMBOS = [
    (*across, *up) for across in (("LEFT",), (), ("RIGHT",)) for up in (("DOWN",), (), ("UP",))
]
COMBOS += [(key,) for key in "DAWSQE"]
Observation = dict[str, np.ndarray]


class ProcgenGym3Env:
    """`num` games behind gym3's interface. `options` are Procgen's other keywords."""

    combos = COMBOS

    def __init__(
        self,
        num: int,
        env_name: str,
        *,
        rand_seed: int | None = None,
        render_mode: str | None = None,
        resource_root: str | None = None,
        **options: Any,
    ) -> None:
        self.num, names = read_count("the number of games", num), env_name.split(",")
        if self.num % len(names):
            raise InputError(f"{self.num} games cannot be dealt evenly to {len(names)} names")
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode {render_mode!r} is unknown: the choice is rgb_array")
        self._options = [read_options(name, **options) for name in names] * (self.num // len(names))
        self.render_mode, self._images = render_mode, resource_root
        self.ob_space = {"rgb": _gym3_type(PIXEL_SPEC.shape, 256, "uint8")}
        self.ac_space = _gym3_type((), NUM_ACTIONS, "int32")
        self.restart(rand_seed)

    def restart(self, rand_seed: int | None) -> None:
        """Begins again, as if it had been made with that seed."""
        seed = secrets.randbits(31) if rand_seed is None else read_integer("rand_seed", rand_seed)
        self._engine = Engine.new(self._options, seed, self._images)

    def act(self, ac: Any) -> None:
        """-1 is a step of waiting, which then ends the episode."""
        actions = np.asarray(ac).astype(np.int32)
        if actions.shape != (self.num,):
            raise InputError(
                f"{self.num} games need actions of shape [{self.num}], not {list(actions.shape)}"
            )
        if actions.min() < GIVE_UP or actions.max() >= NUM_ACTIONS:
            raise InputError(f"an action must be from {GIVE_UP} to {NUM_ACTIONS - 1}: {actions}")
        self._engine.step(actions)

    def observe(self) -> tuple[np.ndarray, Observation, np.ndarray]:
        """The last rewards, the present pictures, and whether each is an episode's first."""
        seen = self._engine.seen
        return seen.reward.copy(), {"rgb": seen.frames.copy()}, seen.first.copy()

    def get_info(self) -> list[dict[str, Any]]:
        seen = self._engine.seen
        infos = [
            {"prev_level_seed": previous, "prev_level_complete": won, "level_seed": level}
            for previous, won, level in zip(
                seen.previous_level, seen.won.astype(np.uint8), seen.level, strict=True
            )
        ]
        if self.render_mode:
            for info, picture in zip(infos, self._engine.large_pictures(), strict=True):
                info["rgb"] = picture
        return infos

    def get_state(self) -> list[bytes]:
        return [saving.to_bytes(game, self._images) for game in self._engine.saved()]

    def set_state(self, states: Sequence[bytes]) -> None:
        """Each game also takes the options that its state was saved with."""
        if isinstance(states, bytes) or len(states) != self.num:
            raise InputError(f"{self.num} games need a list of {self.num} states")
        pairs = zip(states, self._options, strict=True)
        games = [saving.from_bytes(data, own.game.name, self._images) for data, own in pairs]
        self._engine = Engine(games, self._images)

    def callmethod(self, method: str, *args: Any, **kwargs: Any) -> Any:
        return getattr(self, method)(*args, **kwargs)

    def get_combos(self) -> list[Any]:
        return COMBOS

    def close(self) -> None:
        pass


class ProcgenEnv:
    """`num_envs` games behind the interface of OpenAI's baselines. Its spaces are one game's."""

    metadata: ClassVar[dict[str, Any]] = {
        "render.modes": ["human", "rgb_array"],
        "video.frames_per_second": FRAMES_A_SECOND,
    }
    reward_range, spec = (-np.inf, np.inf), None

    def __init__(self, num_envs: int, env_name: str, **options: Any) -> None:
        self.env = ProcgenGym3Env(num_envs, env_name, **options)
        self.num_envs, self.unwrapped = self.env.num, self
        picture = gymnasium.spaces.Box(0, 255, PIXEL_SPEC.shape, np.uint8)
        self.observation_space = gymnasium.spaces.Dict(rgb=picture)
        self.action_space: Any = gymnasium.spaces.Discrete(NUM_ACTIONS)

    def reset(self) -> Observation:
        """The present pictures. As in Procgen, it never resets."""
        _, observation, first = self.env.observe()
        if not first.all():
            warnings.warn("reset() ends no episode in Procgen: action -1 does", stacklevel=2)
        return observation

    def step_async(self, ac: Any) -> None:
        self.env.act(ac)

    def step_wait(self) -> tuple[Observation, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        rewards, observation, first = self.env.observe()
        return observation, rewards, first, self.env.get_info()

    def step(self, ac: Any) -> tuple[Observation, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        """After an ending, the picture is the next level's first."""
        self.step_async(ac)
        return self.step_wait()

    def render(self, mode: str = "human") -> np.ndarray | None:
        if mode != "rgb_array":
            return None
        return self.env.get_info()[0].get("rgb", self.env.observe()[1]["rgb"][0])

    def close(self) -> None:
        pass


def _gym3_type(shape: tuple[int, ...], count: int, dtype: str) -> SimpleNamespace:
    element = SimpleNamespace(n=count, dtype_name=dtype)
    return SimpleNamespace(shape=shape, ndim=len(shape), size=int(np.prod(shape)), eltype=element)
