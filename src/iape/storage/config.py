"""What a folder records of its run, in config.json. docs/runs.md gives the format."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from iape.config.fields import FIELDS
from iape.config.request import Request
from iape.config.settings import Settings
from iape.observations import ObservationSpec
from iape.parts.fingerprints import LEARNER_VERSION, Fingerprint

FORMAT_VERSION = 4
CUSTOM_POLICY = "custom"


@dataclass(frozen=True)
class Config:
    settings: Settings  # With the encoder, the passes and every option decided.
    observation_spec: ObservationSpec
    num_actions: int
    evaluation_policy: str
    env_version: int | str
    fingerprints: dict[str, Fingerprint]  # By the kind of part.
    versions: dict[str, str]
    # The run's past.
    extensions: list[dict[str, int]] = field(default_factory=list)
    learner_since: dict[str, int] = field(default_factory=dict)
    initial_weights: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)
    format_1_repeats: int = 0  # How many repeats of a level are evaluated with the seed's own key.

    @staticmethod
    def from_json(saved: dict[str, Any]) -> "Config":
        request = Request(saved["request"], saved["preset_values"], saved["fitted"])
        own = {item.name: saved[item.name] for item in dataclasses.fields(Config)[1:]}
        own["observation_spec"] = ObservationSpec(**own["observation_spec"])
        own["fingerprints"] = {k: Fingerprint(**v) for k, v in own["fingerprints"].items()}
        return Config(Settings(request, **{name: saved[name] for name in FIELDS}), **own)

    def to_json(self) -> dict[str, Any]:
        own, request = dataclasses.asdict(self), self.settings.request
        del own["settings"], own["fingerprints"]
        return {
            "format_version": FORMAT_VERSION,
            **self.settings.values(),
            **dict(zip(("request", "preset_values", "fitted"), request, strict=True)),
            **own,
            "loss_sha256": self.fingerprint("loss").source,
            "fingerprints": {kind: found._asdict() for kind, found in self.fingerprints.items()},
        }

    def fingerprint(self, kind: str) -> Fingerprint:
        return self.fingerprints.get(kind, Fingerprint())

    def extended(self, step: int, total_steps: int) -> list[dict[str, int]]:
        """Its `extensions`, once the run goes on from `step` towards `total_steps`.

        Each is a step at which the goal changed, and the goal until then. One that no kept step
        was trained under leaves no trace.
        """
        kept = [one for one in self.extensions if one["at"] < step]
        undone = self.extensions[len(kept) :]
        before = undone[0]["steps_before"] if undone else self.settings.total_steps
        if step == 0 or before == total_steps:
            return kept
        return [*kept, {"at": step, "steps_before": before}]

    def with_todays_learner(self, step: int) -> "Config":
        """`learner_since` has the step from which each later learner trained the run."""
        kept = {version: at for version, at in self.learner_since.items() if at < step}
        if self.settings.learner_version < LEARNER_VERSION:
            kept.setdefault(str(LEARNER_VERSION), step)
        return dataclasses.replace(self, learner_since=kept)
