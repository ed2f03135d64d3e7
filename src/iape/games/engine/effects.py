"""Explosions, which five of the games have. Where they are only drawn, tiles keep none."""

from typing import Any

from iape.games.engine import bodies
from iape.games.engine.bodies import Bodies
from iape.games.engine.scene import Sprites

GROWTH, LIFETIME = 1.4, 4


def explosion_pool(slots: int) -> Bodies:
    return bodies.pool(slots, "vx", "vy", "age", "serial")


def explosions_at(sources: Bodies, half: Any, serial: Any, vx: Any = 0, vy: Any = 0) -> Bodies:
    """One for each of the sources that is alive."""
    return bodies.make(*sources[:2], half, sources.alive, vx=vx, vy=vy, age=0, serial=serial)


def grown(explosions: Bodies) -> Bodies:
    return explosions.drifted().scaled(GROWTH)


def burning(explosions: Bodies, size: tuple[int, int], *newcomers: Bodies) -> Bodies:
    """After a step. Callers give the pool room for all, or only draw it."""
    explosions = grown(explosions)
    explosions = explosions.only(explosions.age <= LIFETIME).within(size)
    return bodies.add(explosions, bodies.joined(*newcomers))[0]


def explosion_sprites(explosions: Bodies, first_half: float) -> Sprites:
    return Sprites(explosions.set(theme=explosions.age), "explosion", first_half * GROWTH**LIFETIME)
