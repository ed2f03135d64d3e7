"""Jobs for the accelerator's command. Its processes import them, so this loads nothing heavy."""

import os
import time


def timed():
    seconds = yield {"agrees": True}
    started = time.monotonic()
    time.sleep(0.2)
    yield {"seconds": seconds, "held": [started, time.monotonic()]}


def differing():
    yield {"agrees": False}


def raising():
    yield {"prepared": True}
    raise MemoryError("too large")


def crashing():
    yield os._exit(7)


def endless():
    yield {"prepared": True}
    time.sleep(600)
