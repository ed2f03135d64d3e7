"""Ctrl-C and SIGTERM, which mean the same here."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


def acting_at_once() -> AbstractContextManager[None]:
    return _handled(signal.default_int_handler, signal.SIGTERM)


@contextmanager
def deferred() -> Iterator[list[int]]:
    """Holds a first signal, for the caller to find between chunks. A second acts at once."""
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    with _handled(note, signal.SIGINT, signal.SIGTERM):
        yield received


@contextmanager
def _handled(handler: Callable[..., Any], *numbers: int) -> Iterator[None]:
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in numbers if in_main_thread}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier or signal.SIG_DFL)
