"""The fingerprints of a run's parts, and whether a part is the one that a folder recorded."""

from collections.abc import Callable

from iape.parts.fingerprints import Fingerprint, Probe, digest, take, trace
from iape.parts.loading import Part
from iape.parts.source import blamed

_BUILT_IN: dict[str, Fingerprint] = {}  # A study meets the same few again and again.


def fingerprint_of(part: Part, probe: Probe | None, failure: str) -> Fingerprint:
    """A part that Python steps has no probe. `failure` words an error of the probe's."""
    if probe is None:
        return Fingerprint(part.file_sha256)
    with blamed(f"{part.label} {failure}"):
        traced = trace(probe)
        if part.is_users:
            return take(probe, traced, True, part.file_sha256)
        # The program is in the key, since a notebook can patch the package.
        if (key := digest((part.label, probe.told, str(traced.jaxpr)))) not in _BUILT_IN:
            _BUILT_IN[key] = take(probe, traced, False)
    return _BUILT_IN[key]


def has_changed(saved: Fingerprint, now: Fingerprint, again: Callable[[], Fingerprint]) -> bool:
    """Code that computes something else each time proves nothing by differing."""
    return saved.differs_from(now) and (saved.has_other_source(now) or again() == now)


def has_name(part: Part, recorded: str, saved: Fingerprint, now: Fingerprint) -> bool:
    """A user's part may come by another path, and under another name if it does just the same."""
    if not part.is_users or part.kind.built_in(recorded) is not None:
        return part.name == recorded
    is_alike = saved.program is not None and saved.told == now.told
    return is_alike or part.name.rpartition(":")[2] == recorded.rpartition(":")[2]
