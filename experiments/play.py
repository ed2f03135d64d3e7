"""Plays any game and level from the keyboard."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from iape import envs
from iape.config import cli
from iape.environment import MAX_LEVEL
from iape.envs.player import DevicePlayer
from iape.errors import choose
from iape.games import GAMES
from iape.games.engine.drawn import MAX_PICTURE
from iape.parts.typed import read_count
from iape.procgen.window import Window, action_of


@dataclass(frozen=True)
class Flags:
    """The arrows move, and D, A, W, S, Q and E are a game's other actions.

    R restarts the level, N goes to the next, Shift-F1 saves, F1 restores, O hides the text, and
    Escape quits. --env.NAME VALUE sets an option of the game, such as --env.layouts FILE.
    """

    env: str = "coinrun"
    """One of the 16 games."""
    mode: str = "easy"
    """Not every game has every mode."""
    level: cli.Number = "0"
    """The first level. After an ending, the next one begins."""
    size: cli.Number = "512"
    """The window's side, in pixels."""
    images: Path | None = None
    """A copy of Procgen's `assets` folder."""


def main(arguments: Sequence[str] | None = None) -> None:
    flags, typed = cli.parse_with_options(Flags, arguments, ["env"])
    name, level = (
        choose("--env", flags.env, GAMES),
        read_count("--level", flags.level, 0, MAX_LEVEL),
    )
    size = read_count("--size", flags.size, most=MAX_PICTURE)
    options = {key.removeprefix("env."): value for key, value in cli.single(typed).items()}
    options = {"mode": flags.mode} | envs.registry.in_our_words(options)
    game = envs.make(name, observation="pixels", images=flags.images, **options)
    buttons = ", ".join(f"{key}: {does}" for key, does in zip("DAWSQE", game.buttons, strict=False))
    with closing(Window(f"{type(game).__name__}, {game.mode_name} mode")) as window:
        player, shows_text, last = DevicePlayer(game), True, ""
        player.reset(level)
        saved = level, player.episode
        while True:
            state, _, total = player.episode
            lines = tuple(filter(None, [f"Level {level}, return {total:.4g}", last, buttons]))
            window.show(game.render(state, size), lines * shows_text)
            held, pressed = window.keys()
            if "ESCAPE" in pressed:
                return
            shows_text ^= "O" in pressed
            if "SHIFT F1" in pressed:
                saved = level, player.episode
            if "F1" in pressed:
                level, player.episode = saved
                continue
            step = player.step(action_of(held | {*pressed}))
            if step.done:
                last = f"Level {level} was {'won' if step.success else 'lost'}, "
                print(last := f"{last}with a return of {player.episode[2]:.4g}", flush=True)
            if step.done or {"N", "R"} & {*pressed}:
                level = (level + ("R" not in pressed)) % (MAX_LEVEL + 1)
                player.reset(level)


if __name__ == "__main__":
    cli.run(main)
