"""BossFight: a ship dodges a boss's shots, and fires back whenever its shield is down."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import bodies, effects, grid, images, views, walking
from iape.games.engine.bodies import Bodies, floats, overlaps, serial_at, touches
from iape.games.engine.body_game import (
    COMPLETION_REWARD,
    FIRE,
    BodyGame,
    Level,
    State,
    Turn,
)
from iape.games.engine.camera import View
from iape.games.engine.images import themed
from iape.games.engine.mode import Mode
from iape.games.engine.placing import free_spot
from iape.games.engine.rng import Rng
from iape.games.engine.scene import (
    TURNED,
    Background,
    Layer,
    Pile,
    Sprites,
)
from iape.games.engine.sight import Seen, Sight, both_ways, gauge

SIDE = 20
MOST_ROUNDS, ROCKS, AT_ONCE = 5, 3, 8
SHOT_SLOTS, BOSS_SHOT_SLOTS = 8, 40  # 26 of the boss's are the most that were seen.
PLAYER_ASPECTS = floats([99, 99, 112, 98]) / np.float32(75)
BOSS_ASPECTS = floats([93, 104, 103, 82]) / np.float32(84)
ROCK_ASPECTS = floats([215, 212, 214, 220, 101, 120, 89, 98]) / floats(
    [211, 218, 227, 221, 84, 98, 82, 96]
)
BOSS_HALF, SHIELD_SCALE, ROCK_HALF = 3, 1.2, np.float32(0.6)
TOP_SPEED = 0.85
RELOAD_STEPS, TURN_STEPS, HURT_STEPS = 3, 20, 40
SHOT_LIFETIME, SHOT_SPIN, GHOST_AGES = 50, np.pi / 8, 9
LASERS = "laserGreen14", "laserRed11", "laserBlue09"
BLIND = {FIRE: 20, 1: 1, 7: 1}
# The order of what is made in one step.
AT_BOSS, AT_ROCKS, OWN_SHOT, BOSS_SHOTS, GHOSTS = 0, 10, 20, 30, 40


@dataclass(frozen=True, eq=False, kw_only=True)
class Rules(Mode):
    shot_speed: float
    waits: int
    time_limit: int = 4000
    step_outputs: int = 5


class Plan(NamedTuple):
    hits: Array  # A round takes so many.
    rounds: Array
    wait: Array  # The boss's turns before its shield falls.
    attacks: Array  # By round.
    shot_themes: Array  # The player's, and the boss's.


class World(NamedTuple):
    plan: Plan
    boss: Bodies  # Its timer counts down to its next turn.
    shielded: Array
    turns_left: Array
    hurt_until: Array
    last_shot: Array
    rocks: Bodies
    shots: Bodies
    boss_shots: Bodies


class Decor(NamedTuple):
    aim: Array  # Of the last step.
    bounced: Bodies
    explosions: Bodies
    ghosts: Bodies  # [age, slot of its shot]


def build(rng: Rng, player: Bodies, mode: Rules) -> Level:
    boss_theme, hits, rounds, wait, theme, *shot_themes = rng.picks(
        [4, 9, MOST_ROUNDS, mode.waits, 4, 3, 3], 7
    )
    attacks = rng.picks([4] * MOST_ROUNDS, rounds + 1)
    plan = Plan(hits + 1, rounds + 1, wait + 2, attacks, jnp.array(shot_themes))
    boss = _matched(SIDE / 2, SIDE / 2, BOSS_HALF, BOSS_ASPECTS, boss_theme, mode)
    boss = boss.set(vx=0, vy=0, health=plan.hits * plan.rounds, timer=TURN_STEPS)
    player = _matched(0, 0, 0.75, PLAYER_ASPECTS, theme, mode).set(vx=0, vy=0)
    player = free_spot(rng, player, (0, 0, SIDE, SIDE), boss.scaled(SHIELD_SCALE))
    player = player.set(y=player.half_height)
    rng.skip(1)

    def try_rock(rng: Rng, rocks: Bodies, wanted: Array) -> tuple[Bodies, None]:
        lowest = 2 * player.half_height + ROCK_HALF + 0.5
        y = rng.fraction(wanted) * (6 - lowest - ROCK_HALF) + lowest
        x = rng.fraction(wanted) * (SIDE - 2 * ROCK_HALF) + ROCK_HALF
        rock = _matched(x, y, ROCK_HALF, ROCK_ASPECTS, rng.pick(len(ROCK_ASPECTS), wanted), mode)
        return bodies.add(rocks, rock.only(wanted & ~touches(rock, rocks)))[0], None

    rocks, _ = rng.scan(try_rock, bodies.pool(ROCKS, "theme"), np.arange(ROCKS) <= rng.pick(ROCKS))
    shots = bodies.pool(SHOT_SLOTS, "vy", "serial")
    boss_shots = bodies.pool(BOSS_SHOT_SLOTS, "vx", "vy", "age", "serial")
    never = jnp.int32(0)
    world = World(plan, boss, jnp.bool_(True), plan.wait, never, never, rocks, shots, boss_shots)
    ghosts = jax.tree.map(lambda values: jnp.stack([values] * GHOST_AGES), boss_shots)
    bounced = bodies.pool(SHOT_SLOTS, "vx", "vy", "age", "serial")
    return Level(player, world, Decor(jnp.float32(0), bounced, effects.explosion_pool(12), ghosts))


def play(state: State, action: Array, rng: Rng, mode: Rules) -> Turn:
    world, time, push = state.world, state.time, grid.push_of(action)
    player = walking.steered(state.player, *push, TOP_SPEED)
    player = walking.walk(player, walking.Outside(*mode.size), push)
    shield = world.boss.scaled(SHIELD_SCALE)  # It follows the boss only after the contacts.
    boss, shots, boss_shots = (
        world.boss.drifted(),
        world.shots.drifted(),
        world.boss_shots.drifted(),
    )
    killed = touches(player, bodies.joined(boss, world.rocks, boss_shots))

    world, hit, bounces, reward, won = _hit_boss(world._replace(boss=boss), shots, shield, time)
    boss_shots = boss_shots.only(boss_shots.age <= SHOT_LIFETIME)
    flying = shots.only(~hit & ~bounces), boss_shots
    stopped = [group.only(touches(group, world.rocks)) for group in flying]
    left, boss_shots = (
        g.only(~s.alive).within(mode.size) for g, s in zip(flying, stopped, strict=True)
    )

    aim, chance, *goal = rng.fractions(4, 4)
    world = _steer_boss(world, *goal)
    fires = (action == FIRE) & (time - world.last_shot >= RELOAD_STEPS)
    left, _ = bodies.add(
        left, bodies.make(*player[:2], 0.25, fires, vy=1, serial=serial_at(time, OWN_SHOT))
    )
    boss_shots, full = bodies.add(boss_shots, _attack(world, time, aim, chance, mode))
    world = world._replace(
        shots=left, boss_shots=boss_shots, last_shot=jnp.where(fires, time, world.last_shot)
    )

    if decor := state.decor:
        hurt = boss.only((time <= world.hurt_until) & (time % 3 == 0))
        x, y = (boss[axis] + (2 * goal[axis] - 1) * boss[2 + axis] for axis in range(2))
        velocity = (v * (time > world.hurt_until) for v in (boss.vx, boss.vy))
        explosions = effects.burning(
            decor.explosions,
            mode.size,
            effects.explosions_at(shots.only(hit), 0.125, serial_at(time, AT_BOSS), *velocity),
            *(
                effects.explosions_at(s, s.half_width / 2, serial_at(time, AT_ROCKS))
                for s in stopped
            ),
            effects.explosions_at(hurt.set(x=x, y=y), 0.75, serial_at(time, BOSS_SHOTS)),
        )
        bounced = _bounce(decor, shots.only(bounces), mode)
        decor = Decor(aim, bounced, explosions, _haunt(decor.ghosts, world, time, mode))
    return Turn(player, world, reward, killed, won, decor, full)


def _hit_boss(world: World, shots: Bodies, shield: Bodies, time: Array) -> tuple[Any, ...]:
    """The newest shots hit, until the round ends. Older ones then find the shield up."""
    boss, hits = world.boss, world.plan.hits
    reaching = overlaps(shots, boss) & ~world.shielded
    newer, last_round = bodies.count_newer(reaching, shots), boss.health <= hits
    # After the last round the shield stays down, as if there were one more.
    needed = (boss.health - 1) % hits + 1 + last_round * hits
    hit = reaching & (newer < needed)
    health, rises = boss.health - hit.sum(), hit.sum() == needed
    won = health <= 0
    bounces = overlaps(shots, shield) & (world.shielded | (newer >= needed))
    vx, vy, timer = (
        jnp.where(rises, new, old)
        for new, old in ((0, boss.vx), (0, boss.vy), (HURT_STEPS, boss.timer))
    )
    world = world._replace(
        boss=boss.set(health=health, vx=vx, vy=vy, timer=timer),
        shielded=world.shielded | rises,
        turns_left=jnp.where(rises, world.plan.wait, world.turns_left),
        hurt_until=jnp.where(rises, time + HURT_STEPS, world.hurt_until),
    )
    return world, hit, bounces, rises + (1 + COMPLETION_REWARD) * won, won


def _steer_boss(world: World, across: Array, up: Array) -> World:
    boss = world.boss
    turns = boss.timer <= 0
    boss = boss.set(
        vx=jnp.where(turns, (14 * across + 3 - boss.x) / TURN_STEPS, boss.vx),
        vy=jnp.where(turns, (8 * up + 3 + 6 - boss.y) / TURN_STEPS, boss.vy),
        timer=jnp.where(turns, TURN_STEPS, boss.timer - 1),
    )
    return world._replace(
        boss=boss,
        shielded=world.shielded & ~(turns & (world.turns_left == 0)),
        turns_left=jnp.maximum(world.turns_left - turns, 0),
    )


def _attack(world: World, time: Array, aim: Array, chance: Array, mode: Rules) -> Bodies:
    plan, shot = world.plan, np.arange(AT_ONCE)
    attack = plan.attacks[
        jnp.clip(plan.rounds + -world.boss.health // plan.hits, 0, MOST_ROUNDS - 1)
    ]
    attack = jnp.where(world.shielded, attack, 3)
    half_turns = jax.lax.select_n(
        attack,
        jnp.asarray(1.5 + (shot - 2) / 8),  # A fan.
        1.25 + jnp.abs(8 - time // 5 % 16) / 16 + shot / 2,  # A swinging cross.
        shot / 4 + 2 * aim,  # A ring.
        jnp.full(AT_ONCE, 1 + aim),
    )
    period, count = jnp.array([(8, 5), (5, 4), (10, 8), (4, 1)])[attack]
    fires = (time > world.hurt_until) & jnp.where(world.shielded, time % period == 0, chance < 0.1)
    return bodies.make(
        *world.boss[:2],
        0.5,
        fires & (shot < count),
        vx=mode.shot_speed * jnp.cos(np.pi * half_turns),
        vy=mode.shot_speed * jnp.sin(np.pi * half_turns),
        age=0,
        serial=serial_at(time, BOSS_SHOTS + shot),
    )


def _bounce(decor: Decor, shots: Bodies, mode: Rules) -> Bodies:
    bounced, direction = decor.bounced.drifted(), np.pi * (1.25 + 0.5 * decor.aim)
    shots = shots.set(vx=0.5 * jnp.cos(direction), vy=0.5 * jnp.sin(direction), age=0)
    return bodies.add(bounced.only(bounced.age <= 4), shots)[0].within(mode.size)


def _haunt(ghosts: Bodies, world: World, time: Array, mode: Rules) -> Bodies:
    """Every shot leaves a ghost, whose `age` stays the shot's, since that gives its angle."""
    ghosts, shots = ghosts.drifted(), world.boss_shots
    ghosts = ghosts.only(~touches(ghosts, world.rocks)).within(mode.size)
    serial = serial_at(time, GHOSTS + bodies.count_newer(shots.alive, shots))
    return bodies.pushed(ghosts, shots.set(vx=shots.vx / 2, vy=shots.vy / 2, serial=serial))


def _matched(x: Any, y: Any, half: Any, aspects: np.ndarray, theme: Array, mode: Rules) -> Bodies:
    height = jnp.asarray(np.float32(half) / aspects)[mode.shape_of(theme)]
    return bodies.make(x, y, (half, height), theme=theme)


class BossFight(BodyGame):
    modes: ClassVar = {
        "easy": Rules(SIDE, SIDE, 91, BLIND, (0.5, 13), shot_speed=0.5, waits=2),
        "hard": Rules(SIDE, SIDE, 91, BLIND, (0.5, 13), shot_speed=0.75, waits=4),
    }
    distinct_actions = (*grid.PUSHES, FIRE)
    buttons = ("fire",)
    backgrounds = images.SPACE_BACKGROUNDS
    themes_change_play = True
    sprites: ClassVar = {
        "player": themed(
            0, *(f"playerShip{n}" for n in ("1_blue", "1_green", "2_orange", "3_red"))
        ),
        "boss": themed(2, *(f"enemyShip{n}" for n in ("Black1", "Blue2", "Green3", "Red4"))),
        "shield": themed(3, "shield2"),
        "shot": themed(1, *LASERS),
        "boss's shot": themed(4, *LASERS),
        "rock": themed(7, *images.METEORS),
        "explosion": images.EXPLOSIONS,
    }
    sight = Sight(both_ways(1.2, 2.5, 4.5, 8), (-3, -1.2, 0, 1.2, 2.5, 4, 6, 10))
    plane_colours: ClassVar = {
        "shots, soon": views.DANGER_AHEAD_COLOUR,
        "shots": views.DANGER_COLOUR,
        "rocks": views.WALL_COLOUR,
        "boss": views.OTHER_COLOUR,
    }
    build, play = staticmethod(build), staticmethod(play)

    def seen(self, state: State) -> tuple[Sequence[Seen], Sequence[Any]]:
        player, world = state.player, state.world
        shots = world.boss_shots
        return [Seen(shots, 4), Seen(shots), Seen(world.rocks), Seen(world.boss)], [
            *(gauge(place, 0, SIDE, 7) for place in (player.x, player.y)),
            *(gauge(speed, -0.7, 0.7, 3) for speed in (player.vx, player.vy)),
            world.shielded,
            state.time - world.last_shot >= RELOAD_STEPS - 1,
        ]

    def themes(self, state: State) -> Sequence[tuple[Array, int]]:
        return [(state.player.theme, 4), (state.world.boss.theme, 4)]

    def with_themes(self, state: State, other: State) -> State:
        plan = state.world.plan._replace(shot_themes=other.world.plan.shot_themes)
        return state._replace(world=state.world._replace(plan=plan))

    def top_speeds(self) -> tuple[float, float]:
        return TOP_SPEED, walking.RUNNING_SPEED

    def paint(self, state: State, view: View) -> Sequence[Layer]:
        world, decor, (own_theme, boss_theme) = (
            state.world,
            state.decor,
            state.world.plan.shot_themes,
        )
        shield = world.boss.scaled(SHIELD_SCALE).only(world.shielded)._replace(theme=None)
        tallest = BOSS_HALF, BOSS_HALF / BOSS_ASPECTS.min()
        large = [
            Sprites(world.boss, "boss", tallest),
            Sprites(shield, "shield", tuple(SHIELD_SCALE * half for half in tallest)),
            Sprites(world.rocks, "rock", ROCK_HALF / ROCK_ASPECTS.min()),
        ]
        shots = bodies.joined(world.boss_shots, decor.ghosts)
        shots = shots.set(theme=boss_theme, angle=SHOT_SPIN * shots.age)
        fading = 0.7 ** np.repeat([0, *range(GHOST_AGES)], BOSS_SHOT_SLOTS)
        small = [
            Sprites(world.shots.set(theme=own_theme), "shot", 0.25),
            Sprites(
                decor.bounced.set(theme=own_theme), "shot", 0.25, opacity=0.8**decor.bounced.age
            ),
            Sprites(shots, "boss's shot", 0.5 * TURNED, opacity=fading),
            effects.explosion_sprites(decor.explosions, 0.75),
            Sprites(state.player, "player", 0.75, layer=1),
        ]
        return Background(), Pile(large, depth=2), Pile(small, depth=12)
