"""A window that shows a game at Procgen's pace, and reads its keys."""

import os
from typing import Any

import numpy as np

from iape.errors import InputError
from iape.procgen.env import COMBOS, FRAMES_A_SECOND

TEXT_SIZE, MARGIN = 22, 8


class Window:
    def __init__(self, title: str) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        try:
            import pygame
        except ImportError as error:
            raise InputError(
                "a window needs pygame: install it with `pip install pygame-ce`"
            ) from error
        self._pygame, self._clock, self._screen = pygame, pygame.time.Clock(), None
        try:
            pygame.display.init()
        except pygame.error as error:
            raise InputError(f"no window can be opened here: {error}") from error
        if pygame.display.get_driver() == "offscreen" and "SDL_VIDEODRIVER" not in os.environ:
            raise InputError("no window can be opened here, since there is no screen")
        pygame.font.init()
        pygame.display.set_caption(title)
        self._font = pygame.font.Font(None, TEXT_SIZE)

    def show(self, picture: np.ndarray, lines: tuple[str, ...] = ()) -> None:
        pygame: Any = self._pygame
        screen: Any = self._screen or pygame.display.set_mode(picture.shape[1::-1])
        self._screen = screen
        screen.blit(pygame.surfarray.make_surface(picture.swapaxes(0, 1)), (0, 0))
        for number, line in enumerate(lines):
            text = self._font.render(line, True, "white", "black")
            screen.blit(text, (MARGIN, MARGIN + number * text.get_height()))
        pygame.display.flip()
        pygame.event.pump()
        self._clock.tick(FRAMES_A_SECOND)

    def keys(self) -> tuple[set[str], list[str]]:
        """By their names in capitals: those that are held, and those pressed since the last call.

        Closing the window counts as ESCAPE.
        """
        pygame: Any = self._pygame
        pressed = []
        for event in pygame.event.get():
            if event.type == pygame.KEYDOWN:
                shift = "SHIFT " * bool(event.key == pygame.K_F1 and event.mod & pygame.KMOD_LSHIFT)
                pressed.append(shift + pygame.key.name(event.key).upper())
            pressed += ["ESCAPE"] * (event.type == pygame.QUIT)
        down, names = pygame.key.get_pressed(), {name for combo in COMBOS for name in combo}
        return {name for name in names if down[pygame.key.key_code(name.lower())]}, pressed

    def close(self) -> None:
        self._pygame.display.quit()


def action_of(keys: set[str]) -> int:
    """The action that has the most of those keys and no other; in a tie, the lowest."""
    return max(range(len(COMBOS)), key=lambda n: len(COMBOS[n]) if keys >= {*COMBOS[n]} else -1)
