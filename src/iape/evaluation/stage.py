"""An agent in an environment, which need not be the one that it was trained on."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import jax
import numpy as np

from iape import ensemble
from iape.agents.actions import in_games_actions
from iape.agents.agent import Agent, not_named
from iape.config.fields import read_value
from iape.config.parts import env_fingerprint, load_parts, make_env, make_network, part_of
from iape.config.request import refuse_unused
from iape.config.sameness import has_changed, has_name
from iape.config.settings import Settings, make_settings
from iape.environment import Environment, HostEnvironment
from iape.envs.registry import ENV, in_our_words
from iape.errors import InputError, warn
from iape.evaluation import scoring
from iape.evaluation.episodes import Evaluator, Jobs, Watch
from iape.games import GAMES
from iape.observations import with_picture
from iape.parts.fingerprints import digest
from iape.parts.options import spelled
from iape.storage.config import Config

Function = TypeVar("Function", bound=Callable[..., Any])


class Stage(NamedTuple):
    """An agent in an environment, and how that differs from the run's own."""

    agent: Agent
    config: Config
    settings: Settings
    env: Environment | HostEnvironment
    changes: list[str]

    def evaluator(self, episodes: int, platform: str, greedy: bool, **rest: Any) -> Evaluator:
        given = self.settings, self.config, self.env, self.agent.network, self.agent.policy
        return scoring.make_evaluator(*given, episodes, platform, greedy=greedy, **rest)

    def play(
        self,
        platform: str,
        jobs: Jobs,
        keeps: Any,
        watch: Watch,
        *,
        greedy: bool,
        seed: int | None = None,
        random_share: float = 0.0,
    ) -> None:
        """`watch` gets the actions and the logits in the game's own actions."""

        def translated(rows: dict[str, Any]) -> None:
            choices = self.settings.agents_actions
            if choices and "actions" in rows:
                rows["actions"] = np.array(choices, np.int32)[rows["actions"]]
            if choices and "logits" in rows:
                rows["logits"] = in_games_actions(choices, rows["logits"])
            watch(rows)

        how = {"keeps": keeps, "random_share": random_share}
        evaluator = self.evaluator(len(jobs.levels), platform, greedy, **how)
        seed = self.settings.seed if seed is None else seed
        evaluator.play(self.agent.variables, jobs, seed, translated)


def stage_for(
    agent: Agent,
    config: Config,
    env: Any,
    env_options: Mapping[str, Any] | None,
    mode: str | None,
    images: str | Path | None,
) -> Stage:
    trained = agent.settings
    if env is None and (ENV.built_in(trained.env) is None or trained.env.count(":") > 1):
        raise not_named("env", trained.env)
    part = ENV.load(trained.env if env is None else env)
    options = trained.env_options
    if part.is_users or part.name != trained.env:
        options = {name: value for name, value in options.items() if name in part.defaults()}
    given = {spelled(name): value for name, value in (env_options or {}).items()}
    is_game = "mode" in getattr(part.found, "setting_names", {})
    options = options | (in_our_words(given) if is_game else given)
    values: dict[str, Any] = trained.values() | {"env": part.name}
    if mode is not None and part.is_users:
        options["mode"] = mode
    elif mode is not None:
        values["mode"] = read_value("mode", mode)
        refuse_unused({"env": part.name, "mode": values["mode"]})
    for option, name in (
        getattr(part.found, "setting_names", {}).items() if not part.is_users else ()
    ):
        values[name] = options.pop(option, values[name])
    values["env_options"] = options
    settings = dataclasses.replace(trained, **values)
    made, options = make_env(settings, {"env": part} if part.is_users else {}, images)
    settings = dataclasses.replace(settings, env_options=options)

    spec, actions = agent.network.spec, agent.network.num_actions
    if (made.spec.shape, made.spec.dtype, made.num_actions) != (spec.shape, spec.dtype, actions):
        raise InputError(
            f"{part.label} has observations of shape {list(made.spec.shape)} and "
            f"{made.num_actions} actions, but the agent was trained on {list(spec.shape)} "
            f"and {actions}"
        )
    before, now = (
        {**s.values(), "env": None, "env_options": None, **s.env_options}
        for s in (trained, settings)
    )
    changes = [f"{name}={value}" for name, value in now.items() if before.get(name) != value]
    then, take = config.fingerprint("env"), partial(env_fingerprint, settings, part, made)
    found = take()
    if not has_name(part, trained.env, then, found):
        changes.append((found.program or found.source or "")[:6])
    elif str(made.version) != str(config.env_version):
        changes.append(f"version={made.version}")
    elif has_changed(then, found, take):
        warn(f"{part.label} has changed since this run was trained")
        changes.append(digest(found)[:6])
    return Stage(agent, config, settings, made, changes)


def random_stage(
    env: str | None, env_options: Mapping[str, Any] | None, mode: str | None, images: Any
) -> Stage:
    """With the least of agents, for play in which every action is random. Games show pixels."""
    if env is None:
        raise InputError("random play needs an environment: name it with --env")
    given = {"env": env, "env_options": env_options or {}} | ({"mode": mode} if mode else {})
    given |= {"observation": "pixels"} if ENV.canonical_name(env) in GAMES else {}
    least = {"encoder": "dense", "encoder_units": 1, "memory": "none", "distinct_actions": False}
    settings, parts = load_parts(make_settings(method="base", **given, **least))
    made, options = make_env(settings, parts, images)
    settings, spec = dataclasses.replace(settings, env_options=options), with_picture(made.spec)
    chosen = {kind: part_of(kind, getattr(settings, kind), {}) for kind in ("encoder", "memory")}
    network = make_network(settings, chosen, spec, made.num_actions)
    variables = network.initial_variables(jax.random.PRNGKey(0))
    config = Config(settings, spec, made.num_actions, "consensus", made.version, {}, {})
    return Stage(
        Agent(settings, 0, network, ensemble.consensus, variables), config, settings, made, []
    )


def taking_distribution_mode(function: Function) -> Function:
    """Lets a function that has the keyword `mode` take Procgen's name for it too."""

    @functools.wraps(function)
    def renamed(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **in_our_words(keywords))

    return cast(Function, renamed)
