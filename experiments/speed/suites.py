"""What is compared with what, and the target of each ratio."""

from collections.abc import Callable
from typing import Any, NamedTuple

from iape.experiments.speed.cases import COMMANDS, PEERS, Case
from iape.games import GAMES
from iape.games.engine.body_game import BodyGame

PLAIN_TILES: dict[str, Any] = {"observation": "tiles", "env_options": {"actions": "all"}}
GAME_SUITES = tuple(name for name in GAMES if name != "coinrun")  # Its own is `envs`.
OF_BODIES = tuple(name for name, game in GAMES.items() if issubclass(game, BodyGame))
ON_GRIDS = tuple(name for name in GAMES if name not in OF_BODIES)
# `quick` without what the peers do not have.
PEERS_AGENT: dict[str, Any] = {
    **{"optimizer": "adam", "encoder_layers": 1, "memory_units": 64, "skip": False, "minibatch": 8},
    "scale_rewards": False,
    **PLAIN_TILES,
}
BATCH = {"num_envs": 64, "rollout": 512, "train_levels": 200, **PLAIN_TILES}
PROCGEN_GAMES = 64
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
    target: float | None


class Median(NamedTuple):
    """Of the ratios whose titles end so. It should be at least the target."""

    ending: str
    target: float


class Suite(NamedTuple):
    cases: dict[str, Case]
    ratios: list[Ratio]
    turns: tuple[tuple[str, ...], ...] = ()  # Cases that take turns; by default, all of them.
    medians: tuple[Median, ...] = ()


def make_suites(on_cpu: bool, given: dict[str, Any]) -> dict[str, Suite]:
    """`given` holds settings for the cases in which iape trains."""
    # One minibatch a rollout: on a CPU, all 32 would take minutes at the same cost a step.
    paper = {"preset": "paper", **({"num_envs": 8} if on_cpu else {})}
    games = {"num_envs": 256 if on_cpu else 4096, "rollout": 32}
    speed, time, memory = "steps_per_second", "seconds_per_step", "peak_gb"

    def ours(iterations: int, **settings: Any) -> Case:
        return Case("iape", {**given, **settings}, iterations)

    peers, least = {peer: Case(peer, paper, 2) for peer in PEERS}, 1.5 if on_cpu else 5
    peers["plain_torch bf16"] = Case("plain_torch", {**paper, "precision": "bf16"}, 2)
    return {
        "paper": Suite(
            {
                "iape": ours(2, **paper),
                **peers,
                "one head": ours(2, **paper, heads=1),
            },
            [
                Ratio("Paper's network, speed", speed, "iape", (*peers,), ">=", least),
                Ratio("Paper's network, memory", memory, "iape", (*peers,), "<=", 1),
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
        "presets": _joined(
            {
                "quick": Suite({"iape": ours(20)}, []),
                "pixels": _over_cores(ours(4, observation="pixels")),
                "procgen": _over_cores(ours(1, **{**paper, "preset": "procgen"})),
                "paper": _over_cores(ours(1, **paper)),
            }
        ),
        "bodies": _bodies(games),
        "pixels": _pixels(games),
        "unbounded": _joined({name: _unbounded(name, ours) for name in GAMES}),
        "batch": Suite(
            {
                f"{name} {kind}": Case(kind, {"env": name, **BATCH}, 10)
                for name in ON_GRIDS
                for kind in ("env", "bare")
            },
            [
                Ratio(
                    f"{name} with resets, time", time, f"{name} env", (f"{name} bare",), "<=", 1.5
                )
                for name in ON_GRIDS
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


def _over_cores(case: Case) -> Suite:
    ratio = Ratio("on all cores, speed", "steps_per_second", "iape", ("one device",), ">=", None)
    return Suite({"iape": case, "one device": case._replace(kind="one_device")}, [ratio])


def _game(name: str, sizes: dict[str, Any], ours: Callable[..., Case]) -> Suite:
    modes = _joined({mode: _against_envpool(name, mode, sizes) for mode in GAMES[name].modes})
    levels = _unbounded(name, ours)
    turns = (tuple(levels.cases), *modes.turns)
    return Suite(levels.cases | modes.cases, levels.ratios + modes.ratios, turns)


def _bodies(sizes: dict[str, Any]) -> Suite:
    """The twelve games of bodies, in easy mode."""
    games = _joined({name: _against_envpool(name, "easy", sizes) for name in OF_BODIES})
    coinrun = Case("env", {**sizes, "unbounded": True, **PLAIN_TILES}, 1)
    compiles = [
        Ratio(
            f"{name} tiles, compile time", "compile_seconds", f"{name} tiles", ("coinrun",), "<=", 2
        )
        for name in OF_BODIES
    ]
    return Suite(
        games.cases | {"coinrun": coinrun},
        games.ratios + compiles,
        (*games.turns, ("coinrun",)),
        (Median("tiles, speed", 8),),
    )


def _pixels(sizes: dict[str, Any]) -> Suite:
    """All games in easy mode: in a batch, behind Procgen's interface, and as tiles."""

    def of_one(name: str) -> Suite:
        given = {"observation": "pixels", "unbounded": True, "rollout": sizes["rollout"]}
        batch, vector = {**given, **sizes}, {**given, "num_envs": PROCGEN_GAMES}
        cases = {
            "batch": Case("env", {**batch, "env": name}, 2),
            "envpool": Case("env", {**batch, "env": f"procgen:{name}"}, 2),
            "tiles": Case("env", {**batch, **PLAIN_TILES, "env": name}, 10),
            "ProcgenEnv": Case("procgen", {**vector, "env": name}, 4),
            "small envpool": Case("env", {**vector, "env": f"procgen:{name}"}, 4),
        }
        pairs = (
            ("batch", "envpool", 0.7),
            ("ProcgenEnv", "small envpool", None),
            ("tiles", "envpool", 3),
        )
        return Suite(
            cases,
            [
                Ratio(f"{a}, speed", "steps_per_second", a, (b,), ">=", least)
                for a, b, least in pairs
            ],
        )

    games = _joined({name: of_one(name) for name in GAMES})
    targets = {"batch, speed": 1.2, "ProcgenEnv, speed": 1, "tiles, speed": 8}
    return games._replace(medians=tuple(map(Median, targets, targets.values())))


def _unbounded(name: str, ours: Callable[..., Case]) -> Suite:
    cases = {
        "200 levels": ours(30, env=name, method="l2", train_levels=200),
        "unbounded": ours(30, env=name, method="infinite"),
    }
    return Suite(
        cases,
        [
            Ratio(
                "unbounded levels, time",
                "seconds_per_step",
                "unbounded",
                ("200 levels",),
                "<=",
                1.5,
            )
        ],
    )


def _against_envpool(name: str, mode: str, sizes: dict[str, Any]) -> Suite:
    """On the same game and mode, with unbounded levels and random actions."""
    given, facts = {**sizes, "mode": mode, "unbounded": True}, GAMES[name].modes[mode]
    cases = {
        "tiles": Case("env", {**given, "env": name, **PLAIN_TILES}, 10),
        "pixels": Case("env", {**given, "env": name, "observation": "pixels"}, 1),
        "envpool": Case("env", {**given, "env": f"procgen:{name}"}, 1),
    }
    targets = (3, None) if name in OF_BODIES else (10, 1 if facts.view == facts.side else None)
    return Suite(
        cases,
        [
            Ratio(f"{case}, speed", "steps_per_second", case, ("envpool",), ">=", target)
            for case, target in zip(("tiles", "pixels"), targets, strict=True)
        ],
    )


def _joined(parts: dict[str, Suite]) -> Suite:
    """Under their names. Only the cases of one part are in memory together."""
    cases = {f"{name} {k}": case for name, part in parts.items() for k, case in part.cases.items()}
    ratios = [
        ratio._replace(
            title=f"{name} {ratio.title}",
            of=f"{name} {ratio.of}",
            to=tuple(f"{name} {other}" for other in ratio.to),
        )
        for name, part in parts.items()
        for ratio in part.ratios
    ]
    turns = tuple(tuple(f"{name} {k}" for k in part.cases) for name, part in parts.items())
    return Suite(cases, ratios, turns)
