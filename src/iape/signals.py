"""Ctrl-C and SIGTERM, which mean the same here."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from iape.errors import Interrupted

NUMBERS = signal.SIGINT, signal.SIGTERM


class _Interrupter:
    has_raised = False

    def __call__(self, *_: Any) -> None:
        self.has_raised = True
        raise KeyboardInterrupt


def raise_if_swallowed() -> None:
    """JAX's tracing and Python's finalizers sometimes drop a KeyboardInterrupt and go on."""
    handler = signal.getsignal(signal.SIGTERM)
    if isinstance(handler, _Interrupter) and handler.has_raised:
        raise KeyboardInterrupt


@contextmanager
def acting_at_once() -> Iterator[None]:
    with _handled(_Interrupter()):
        try:
            yield
        except Interrupted:
            raise
        except Exception:  # Code that was cut short may fail in its own way as it cleans up.
            raise_if_swallowed()
            raise
        raise_if_swallowed()


@contextmanager
def deferred() -> Iterator[list[int]]:
    """Holds a first signal, for the caller to find between chunks. A second acts at once."""
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    with _handled(note):
        yield received


@contextmanager
def _handled(handler: Callable[..., Any]) -> Iterator[None]:
    raise_if_swallowed()
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in NUMBERS if in_main_thread}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier or signal.SIG_DFL)
