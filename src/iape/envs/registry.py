"""Finds an environment by its name."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium

from iape.environment import AnyEnvironment, Facts
from iape.envs.gymnax import Gymnax
from iape.envs.host.gym import Gym
from iape.envs.host.procgen import Procgen
from iape.envs.tabular import Bandit
from iape.errors import InputError, choose
from iape.games import GAMES
from iape.games.blind import blind_return
from iape.parts.loading import FORMS, Kind, Part
from iape.parts.options import Options, defaults_of, spelled
from iape.parts.source import blamed, describe
from iape.parts.typed import read_integer, read_truth

# A name with a colon is a family, whose class takes the member as its first argument.
ENVIRONMENTS: dict[str, Any] = {**GAMES, "bandit": Bandit, "procgen:GAME": Procgen, "gym:ID": Gym}
ENVIRONMENTS |= {"gymnax:ID": Gymnax}
FAMILIES = {name.partition(":")[0]: maker for name, maker in ENVIRONMENTS.items() if ":" in name}
SYNONYMS = {"gymnasium": "gym"}


@dataclass(frozen=True)
class Entry:
    """A built-in environment, and what its class says of it before it is made."""

    maker: Any
    member: tuple[str, ...] = ()

    def __call__(self, **options: Any) -> Any:
        return self.maker(*self.member, **options)

    @property
    def reads_own_options(self) -> bool:
        return getattr(self.maker, "reads_own_options", False)

    @property
    def setting_names(self) -> dict[str, str]:
        """The options that are settings of a run, such as `--mode`, and those settings' names."""
        return getattr(self.maker, "setting_names", {})

    def defaults(self) -> Options:
        """Of the other options."""
        found = defaults_of(self.maker, (*self.setting_names, "images"))
        return found | getattr(self.maker, "option_defaults", {})

    def facts(self, mode: str) -> Facts:
        return self.maker.facts(*self.member, mode) if hasattr(self.maker, "facts") else Facts()


class Environments(Kind):
    def built_in(self, name: str) -> Entry | None:
        family, _, member = name.partition(":")
        if member:
            return Entry(FAMILIES[family], (member,)) if family in FAMILIES else None
        return Entry(self.table[name]) if name in self.table else None

    def canonical_name(self, typed: str) -> str:
        family, _, member = (part.strip() for part in typed.partition(":"))
        family = SYNONYMS.get(family.lower(), family.lower())
        if family in FAMILIES and member:
            return f"{family}:{FAMILIES[family].canonical_member(member)}"
        if family == "all" and not member:
            raise InputError("--env all is several games: the command `study` takes it")
        if not member and not family.endswith(".py"):
            return choose("--env", typed, (*self.table, *FORMS))
        return super().canonical_name(typed)


def _defaults(found: Any) -> Options:
    if isinstance(found, Entry):
        return found.defaults()
    return {} if isinstance(found, AnyEnvironment) or not callable(found) else defaults_of(found)


ENV = Environments("env", ENVIRONMENTS, _defaults)


def make(name: str, **options: Any) -> Any:
    """An environment by its name, as `--env` takes it. docs/games.md lists a game's options."""
    return make_named(ENV.load(str(name)), options)


def make_named(part: Part, options: Options) -> Any:
    """`options` may hold those that a run has as settings, such as the mode."""
    own = [*part.found.setting_names, "images"] if not part.is_users else []
    options = in_our_words(options) if "mode" in own else dict(options)
    settings = {key: options.pop(key) for key in own if key in options}
    return make_from(part, part.options(options) | settings)


def in_our_words(options: Mapping[str, Any]) -> Options:
    """A game's options, without Procgen's name for the mode, or those of its that we lack."""
    found = {spelled(name): value for name, value in options.items()}
    if read_truth("use_generated_assets", found.pop("use_generated_assets", False)):
        raise InputError(
            "use_generated_assets is not supported: it needs Qt's own painter, and changes every "
            "level. For other pictures of the same levels, see use_monochrome_assets and look_shift"
        )
    if read_integer("debug_mode", found.pop("debug_mode", 0)):
        raise InputError("debug_mode must be 0: to take things out of a level, edit its layout")
    if "distribution_mode" in found:
        mode = found.pop("distribution_mode")
        if found.setdefault("mode", mode) != mode:
            raise InputError(f"distribution_mode {mode} contradicts mode {found['mode']}")
    return found


def make_from(part: Part, options: Options) -> Any:
    if isinstance(part.found, Entry):
        return part.found(**options)
    env = part.found
    if not isinstance(env, AnyEnvironment) and callable(env):
        with blamed(f"{part.label} cannot be made"):
            env = env(**options)
    if isinstance(env, gymnasium.Env):
        raise InputError(f"{part.label} is Gymnasium's: register it, and name it as gym:MODULE:ID")
    if not isinstance(env, AnyEnvironment):
        raise InputError(f"{part.label} must be an iape.envs.Environment, not {describe(env)}")
    return env


@functools.cache
def facts_of(name: str, mode: str) -> Facts:
    """Runs no code of a user's."""
    entry = ENV.built_in(name)
    return entry.facts(mode) if entry else Facts()


def blind_return_of(name: str, mode: str, options: Options, levels: Any) -> float | None:
    """What the best known policy that sees nothing gets on those levels, if one is known."""
    game = facts_of(name, mode).game
    if game is None or options.get("layouts"):
        return None
    plays_otherwise = options.get("restrict_themes") and GAMES[game].themes_change_play
    return None if plays_otherwise else blind_return(game, mode, levels)
