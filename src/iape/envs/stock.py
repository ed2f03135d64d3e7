"""How an accelerator gets start states that are not kept, with few waits for the host."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


class Stock(NamedTuple):
    """A ring of each game's next start states. It is only a cache, and changes no result."""

    states: Any  # [games, steps of a segment, ...], at the episode's number modulo that.
    levels: Array
    built: Array  # [games]: the last episode that is there.
    spare: Array  # [games]: how many more than one must be there before a segment. All are equal.


def scan_from_stock(
    batch: Any, body: Any, carry: Any, running: Any, times: Array, probs: Any
) -> Any:
    """Asking at each step whether a level is needed would wait for the host each time.

    So a segment is played on what is in stock. If a game ran out, it is played again on more.
    """
    length = batch.segment(len(times))

    def segment(start: Any, times: Array) -> Any:
        both, stock = start

        def play(stock: Stock) -> Any:
            step = partial(batch.step, stock=stock)
            return jax.lax.scan(partial(body, step), both, times)

        def attempt(last: Any) -> Any:
            stock = _topped_up(batch, last[0], both[1].games, probs)
            played = play(stock)
            short = jnp.any(played[0][1].games.episodes > stock.built)
            spare = jnp.where(short, jnp.minimum(2 * stock.spare + 1, length - 1), stock.spare)
            return stock._replace(spare=spare), short, played

        play = jax.jit(play)  # So that it is traced once for both uses.
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(play, stock))
        first = stock, jnp.bool_(True), blank
        stock, _, (after, results) = jax.lax.while_loop(lambda last: last[1], attempt, first)
        return (after, stock), results

    start = (carry, running._replace(stock=None)), running.stock or batch.empty_stock(len(times))
    ((carry, after), stock), results = jax.lax.scan(segment, start, times.reshape(-1, length))
    results = jax.tree.map(lambda rows: rows.reshape(len(times), *rows.shape[2:]), results)
    return (carry, after._replace(stock=running.stock and stock)), results


def _topped_up(batch: Any, stock: Stock, games: Any, probs: Any) -> Stock:
    """Every game with room gets one more at a time, which takes no longer than for one."""
    length = stock.levels.shape[1]

    def build(stock: Stock) -> Stock:
        has_room = stock.built < games.episodes + length
        slots = jnp.where(has_room, (stock.built + 1) % length, length)
        put = jax.vmap(lambda ring, slot, new: ring.at[slot].set(new, mode="drop"))
        fresh = batch.start(games.keys, stock.built + 1, probs)
        states, levels = jax.tree.map(lambda ring, new: put(ring, slots, new), stock[:2], fresh)
        return Stock(states, levels, stock.built + has_room, stock.spare)

    stock = stock._replace(built=jnp.maximum(stock.built, games.episodes))
    return jax.lax.while_loop(lambda s: jnp.any(s.built <= games.episodes + s.spare), build, stock)
