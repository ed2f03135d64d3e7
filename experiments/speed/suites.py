"""What is compared with what, and the target of each ratio."""

from collections.abc import Callable
from typing import Any, NamedTuple

from iape.envs.games import GAMES
from iape.experiments.speed.cases import COMMANDS, PEERS, Case

PLAIN_TILES: dict[str, Any] = {"observation": "tiles", "env_options": {"actions": "all"}}
GAME_SUITES = tuple(name for name in GAMES if name != "coinrun")  # Its own is `envs`.
# `quick` without what the peers do not have.
PEERS_AGENT: dict[str, Any] = {
    **{"optimizer": "adam", "encoder_layers": 1, "memory_units": 64, "skip": False, "minibatch": 8},
    "scale_rewards": False,
    **PLAIN_TILES,
}
BATCH = {"num_envs": 64, "rollout": 512, "train_levels": 200, **PLAIN_TILES}
SWEPT = {"env": "maze", "method": "base", "steps": "500k"}
PLAIN_PPO: dict[str, Any] = {
    **PEERS_AGENT,
    **{"method": "ppo", "memory": "none", "norm": "none", "shuffle_steps": True},
}


class Ratio(NamedTuple):
    """`quantity` of the case `of` over the same of `to`; of several, the quickest counts."""

    title: str
    quantity: str
    of: str
    to: tuple[str, ...]
    relation: str
    target: float


class Suite(NamedTuple):
    cases: dict[str, Case]
    ratios: list[Ratio]


def make_suites(on_cpu: bool, given: dict[str, Any]) -> dict[str, Suite]:
    """`given` holds settings for the cases in which iape trains."""
    # One minibatch a rollout: on a CPU, all 32 would take minutes at the same cost a step.
    paper = {"preset": "paper", **({"num_envs": 8} if on_cpu else {})}
    games = {"num_envs": 256 if on_cpu else 4096, "rollout": 32}
    speed, time, memory = "steps_per_second", "seconds_per_step", "peak_gb"

    def ours(iterations: int, **settings: Any) -> Case:
        return Case("iape", {**given, **settings}, iterations)

    return {
        "paper": Suite(
            {
                "iape": ours(2, **paper),
                **{peer: Case(peer, paper, 2) for peer in PEERS},
                "one head": ours(2, **paper, heads=1),
            },
            [
                Ratio("Paper's network, speed", speed, "iape", PEERS, ">=", 1.5 if on_cpu else 5),
                Ratio("Paper's network, memory", memory, "iape", PEERS, "<=", 1),
                Ratio("10 heads, time", time, "iape", ("one head",), "<=", 1.1),
            ],
        ),
        "envs": Suite(
            {
                "tiles": Case("env", {**games, **PLAIN_TILES}, 20),
                "pixels": Case("env", {**games, "observation": "pixels"}, 2),
                "envpool": Case("env", {**games, "env": "procgen:coinrun"}, 2),
            },
            [
                Ratio("CoinRun with tiles, speed", speed, "tiles", ("envpool",), ">=", 8),
                Ratio("CoinRun with pixels, speed", speed, "pixels", ("envpool",), ">=", 1),
            ],
        ),
        **{name: _game(name, games, ours) for name in GAME_SUITES},
        "batch": Suite(
            {
                f"{name} {kind}": Case(kind, {"env": name, **BATCH}, 10)
                for name in GAMES
                for kind in ("env", "bare")
            },
            [
                Ratio(
                    f"{name} with resets, time", time, f"{name} env", (f"{name} bare",), "<=", 1.5
                )
                for name in GAMES
            ],
        ),
        "ppo": Suite(
            {"iape": ours(40, **PLAIN_PPO), "rejax": Case("rejax", PLAIN_PPO, 40)},
            [
                Ratio("PPO, speed", speed, "iape", ("rejax",), ">=", 1.2),
                Ratio(
                    "PPO, time to the first update", "start_seconds", "iape", ("rejax",), "<=", 1
                ),
            ],
        ),
        "sweep": Suite(
            {kind: Case(kind, {**given, **SWEPT}, 1) for kind in COMMANDS},
            [Ratio("8 cells as a study, time", time, "study", ("train",), "<=", 0.6)],
        ),
        "quick": Suite(
            {
                "iape": ours(20, **PEERS_AGENT),
                "recurrent_ppo": Case("recurrent_ppo", PEERS_AGENT, 5),
                "plain_torch": Case("plain_torch", PEERS_AGENT, 5),
                "one head": ours(20, **PEERS_AGENT, heads=1),
                "unbounded": ours(20, **PEERS_AGENT, unbounded=True),
                "10x steps": ours(200, **PEERS_AGENT),
                "10x envs": ours(2, **PEERS_AGENT, num_envs=640),
            },
            [
                Ratio("Training on tiles, speed", speed, "iape", ("recurrent_ppo",), ">=", 8),
                Ratio("10 heads, time", time, "iape", ("one head",), "<=", 1.1),
                Ratio("Unbounded levels, time", time, "unbounded", ("iape",), "<=", 1.15),
                Ratio("10 times the steps, memory", memory, "10x steps", ("iape",), "<=", 1.05),
                Ratio("10 times the games, time a step", time, "10x envs", ("iape",), "<=", 1),
                Ratio("10 times the games, memory", memory, "10x envs", ("iape",), "<=", 10),
            ],
        ),
    }


def _game(name: str, sizes: dict[str, Any], ours: Callable[..., Case]) -> Suite:
    """Against EnvPool on the same game and mode, with unbounded levels and random actions."""
    cases = {
        "200 levels": ours(10, env=name, method="l2", train_levels=200),
        "unbounded": ours(10, env=name, method="infinite"),
    }
    ratios = [
        Ratio("Unbounded levels, time", "seconds_per_step", "unbounded", ("200 levels",), "<=", 1.5)
    ]
    for mode, (side, view, *_) in GAMES[name].modes.items():
        given, peer = {**sizes, "mode": mode, "unbounded": True}, f"{mode} envpool"
        cases[f"{mode} tiles"] = Case("env", {**given, "env": name, **PLAIN_TILES}, 20)
        cases[f"{mode} pixels"] = Case("env", {**given, "env": name, "observation": "pixels"}, 2)
        cases[peer] = Case("env", {**given, "env": f"procgen:{name}"}, 1)
        for observation, target in (("tiles", 10), ("pixels", 1))[: 1 + (view == side)]:
            case = f"{mode} {observation}"
            ratios.append(Ratio(f"{case}, speed", "steps_per_second", case, (peer,), ">=", target))
    return Suite(cases, ratios)
