"""What a figure calls methods, games and actions."""

from iape.config.settings import Settings
from iape.envs.registry import facts_of
from iape.games import GAMES
from iape.games.engine.game import action_set
from iape.reporting.groups import Group

METHOD_NAMES = {
    "base": "Base",
    "l2": "L2 penalty",
    "l2-cutout": "L2 penalty and cutout",
    "iape": "IAPE",
    "ensemble": "Ensemble",
    "infinite": "Infinite levels",
    "ppo": "PPO",
    "novelty": "Novelty",
    "curious": "Curious",
}


def in_words(group: Group) -> str:
    """Its label as a reader would say it. A user's own name stays as it is."""
    own = (_phrase(word) for word in group.variant if word not in group.shared)
    return ", ".join([group.name or METHOD_NAMES[group.method], *own])


def setting_name(name: str) -> str:
    return name.translate(str.maketrans("-_.", "   "))


def _phrase(word: str) -> str:
    name, is_setting, value = word.partition("=")
    name = setting_name(name) if is_setting else name
    if value in ("False", "none", "None"):
        return f"no {name}"
    return name if value in ("True", "") else f"{name} {value}"


def game_name(env: str, mode: str) -> str:
    game = facts_of(env, mode).game
    return env if game is None else GAMES[game].__name__ + " in EnvPool" * (env != game)


def action_names(settings: Settings) -> list[str] | None:
    if (name := facts_of(settings.env, settings.mode).game) is None:
        return None
    game, chosen = GAMES[name], settings.env_options.get("actions", "all")
    actions = settings.agents_actions or action_set(name, chosen, game.distinct_actions)
    return [game.action_name(action) for action in actions]
