"""BigFish: a fish grows by eating smaller fish, and dies if it touches a larger one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from iape.games.engine import bodies, grid, images, views, walking
from iape.games.engine.bodies import Bodies, floats, overlaps
from iape.games.engine.body_game import (
    COMPLETION_REWARD,
    BodyGame,
    Level,
    State,
    Turn,
    step_number,
)
from iape.games.engine.camera import View
from iape.games.engine.images import themed
from iape.games.engine.mode import Mode
from iape.games.engine.rng import Rng
from iape.games.engine.scene import (
    Background,
    Layer,
    Pile,
    Sprites,
)
from iape.games.engine.sight import Seen, Sight, both_ways, gauge

SIDE = 20
FISH_TO_WIN = 30
FULL_HALF = 2
SLOTS = 32  # A step has more fish with a chance below 1e-11.
MOST_BITES = 8  # In one step. Four million steps never had five.
ASPECTS = floats([78, 112, 108]) / floats([46, 88, 58])
BLIND = {2: 1, 8: 1}  # Large fish stay away from the top edge.


@dataclass(frozen=True, eq=False, kw_only=True)
class Rules(Mode):
    first_half: float
    time_limit: int = 6000
    step_outputs: int = 7


class World(NamedTuple):
    fish: Bodies
    eaten: Array


def build(rng: Rng, player: Bodies, mode: Rules) -> Level:
    half = mode.first_half
    player = player.set(y=1 + half, half_width=half, half_height=half, mirrored=False)
    return Level(player, World(bodies.pool(SLOTS, "vx", "theme", "serial"), jnp.int32(0)))


def play(state: State, action: Array, rng: Rng, mode: Rules) -> Turn:
    push, (fish, eaten) = grid.push_of(action), state.world
    player, edges = walking.steered(state.player, *push), walking.Outside(*mode.size)
    player = walking.walk(player, edges, push, x_wins_ties=step_number(rng) % 2 == 0)
    fish = fish.drifted()
    player, left, killed, unfinished = _eat(player, fish, mode)
    bites = jnp.sum(fish.alive & ~left)
    fish, full = bodies.add(fish.only(left).within(mode.size), _newcomer(rng, state.time, mode))
    won, player = eaten + bites >= FISH_TO_WIN, walking.turned_by(player, push[0])
    reward = bites + COMPLETION_REWARD * won
    return Turn(player, World(fish, eaten + bites), reward, killed, won, None, full | unfinished)


def _eat(player: Bodies, fish: Bodies, mode: Rules) -> tuple[Bodies, Array, Array, Array]:
    """Newest fish first, since the player grows between two of them."""
    growth = (FULL_HALF - mode.first_half) / FISH_TO_WIN

    def waiting(half: Array, last: Array) -> Array:
        return overlaps(player.set(half_width=half, half_height=half), fish) & (fish.serial < last)

    def bite(_: int, carry: Any) -> Any:
        half, last, left, killed = carry
        last = jnp.where(waiting(half, last), fish.serial, -1).max()
        met = fish.alive & (fish.serial == last)
        size = jnp.where(met, fish.half_width, 0).max()
        eats = (last >= 0) & (size <= half)
        return (
            jnp.where(eats, half + growth, half),
            last,
            left & ~(met & eats),
            killed | (size > half),
        )

    start = player.half_width, jnp.int32(2**30), fish.alive, jnp.bool_(False)
    half, last, left, killed = jax.lax.fori_loop(0, MOST_BITES, bite, start)
    return player.set(half_width=half, half_height=half), left, killed, waiting(half, last).any()


def _newcomer(rng: Rng, time: Array, mode: Rules) -> Bodies:
    comes = rng.pick(10) == 1
    size, height, direction, speed = rng.fractions(4, 4 * comes)
    half, rightward, theme = 1.75 * size**1.4 + 0.25, direction < 0.5, rng.pick(3, comes)
    return bodies.make(
        jnp.where(rightward, -half, SIDE + half),
        height * (SIDE - 2 * half),
        (half, half / jnp.asarray(ASPECTS)[mode.shape_of(theme)]),
        comes,
        vx=jnp.where(rightward, 1, -1) * (0.15 + 0.25 * speed),
        theme=theme,
        serial=time,
    )


class BigFish(BodyGame):
    modes: ClassVar = {
        "easy": Rules(SIDE, SIDE, 4, BLIND, (1, 40), first_half=1),
        "hard": Rules(SIDE, SIDE, 4, BLIND, (0, 40), first_half=0.5),
    }
    distinct_actions = grid.PUSHES
    backgrounds = images.WATER_BACKGROUNDS
    themes_change_play = True
    sprites: ClassVar = {
        "player": themed(0, "fishTile_072"),
        "fish": themed(2, "fishTile_074", "fishTile_078", "fishTile_080"),
    }
    sight = Sight(both_ways(2, 4, 6.5, 10), both_ways(1.7, 3.2, 5, 9))
    plane_colours: ClassVar = {
        "smaller fish, soon": views.PRIZE_AHEAD_COLOUR,
        "larger fish, soon": views.DANGER_AHEAD_COLOUR,
        "smaller fish": views.PRIZE_COLOUR,
        "larger fish": views.DANGER_COLOUR,
    }
    build, play = staticmethod(build), staticmethod(play)

    def seen(self, state: State) -> tuple[Sequence[Seen], Sequence[Any]]:
        player, fish = state.player, state.world.fish
        larger = fish.half_width > player.half_width
        planes = [
            Seen(fish.only(kind), ahead, player.half_width - 1)
            for ahead in (6, 0)
            for kind in (~larger, larger)
        ]
        own = [gauge(place, 0, SIDE, 7) for place in (player.x, player.y)]
        own += [gauge(speed, -0.41, 0.41, 3) for speed in (player.vx, player.vy)]
        return planes, [*own, gauge(player.half_width, 0.5, FULL_HALF, 4)]

    def paint(self, state: State, view: View) -> Sequence[Layer]:
        fish = state.world.fish
        others = Sprites(fish.set(mirrored=fish.vx < 0), "fish", (2, 2 / ASPECTS.min()))
        return Background(), Pile([others, Sprites(state.player, "player", FULL_HALF, layer=1)])
