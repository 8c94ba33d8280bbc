"""The registered stages, and the plan that a request makes of them."""

import pkgutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec

from keyreel.core.fingerprint import fingerprint
from keyreel.stages.base import Stage
from keyreel.stages.request import Request

STAGES: list[type[Stage]] = [
    pkgutil.resolve_name(f"keyreel.stages.{each}")
    # Each follows those that it needs. Those that wait for results before they split come last.
    for each in (
        "motion.stage:Motion",
        "foreground.stage:Pictures",
        "fisher.stage:Fisher",
        "custom.stage:Custom",
        "points.stage:Points",
        "vision.stage:Tokens",
        "foreground.stage:Foreground",
        "snapshots.stage:Snapshots",
        "events.stage:Events",
        "actions.stage:Actions",
        "actions.stage:Support",
        "keyframes.stage:Keyframes",
        "stills.stage:Stills",
        "corpus.stage:Closeups",
        "vision.stage:Vision",
        "actions.stage:Evidence",
        "exports.stage:Exports",
    )
]


def register(stage: type[Stage]) -> type[Stage]:
    STAGES.append(stage)
    return stage


@dataclass(frozen=True, eq=False)
class Plan:
    """The stages for one request, each after those that it needs."""

    request: Request
    stages: tuple[Stage, ...]

    @classmethod
    def of(cls, request: Request, kinds: Iterable[type[Stage]] = STAGES) -> "Plan":
        return cls(request, tuple(filter(None, (kind.for_request(request) for kind in kinds))))

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """For each stage, all that decides its result but the footage."""
        camera, found = self.request.camera, dict[str, str]()
        for stage in self.stages:
            needs = [found[name] for name in stage.needs]
            found[stage.name] = fingerprint(
                stage.name, stage.version, stage, needs, camera.window, camera.fps
            )
        return found

    @cached_property
    def thorough(self) -> "Plan":
        """The same without `quick`."""
        camera = msgspec.structs.replace(self.request.camera, quick=False)
        return Plan.of(replace(self.request, camera=camera))

    def leading_to(self, last: Stage) -> "Plan":
        """A stage of the caller's own, after only those that it needs."""
        stages = [last]
        for stage in reversed(self.stages):
            if any(stage.name in each.needs for each in stages):
                stages.insert(0, stage)
        return replace(self, stages=tuple(stages))

    def needed_for(self, stored: Iterable[str], is_matrix: bool) -> Sequence[Stage]:
        """The stages that must run, given those whose tables are stored."""
        needed: list[Stage] = []
        for stage in reversed(self.stages):
            is_wanted = not stage.is_intermediate or any(
                stage.name in each.needs for each in needed
            )
            if is_wanted and stage.name not in stored and (stage.takes_matrices or not is_matrix):
                needed.insert(0, stage)
        return needed
