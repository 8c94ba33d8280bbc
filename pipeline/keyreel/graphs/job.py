"""What is to be done with one input. Importing this loads nothing heavy."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec.structs import replace

from keyreel import clock, files
from keyreel.graphs.own import OwnFunction
from keyreel.records import Source, Status, VideoResult
from keyreel.settings import CameraSettings, ExportSettings, SummarySettings

if TYPE_CHECKING:
    from keyreel.features.picture import Descriptor


@dataclass(frozen=True)
class ModelFile:
    """A checked model. Workers read a copy under OUT, so they need not reach the original."""

    digest: str
    actions: tuple[str, ...]
    path: str = field(repr=False)

    def copy_in(self, out: str) -> str:
        return f"{out}/ledger/models/{self.digest}.npz"


@dataclass(frozen=True)
class Order:
    """What is asked for each video of a source. A part that is None is not asked for."""

    store: str
    out: str = ""
    camera: CameraSettings = field(default_factory=CameraSettings)
    summary: SummarySettings | None = None
    exports: ExportSettings = field(default_factory=ExportSettings)
    descriptor: "Descriptor | None" = None
    """What describes frames, where that is not `activity`."""
    method: OwnFunction | None = None
    """A user's own, in place of the one that `summary.method` names."""
    models: tuple[ModelFile, ...] | None = None
    favoured: ModelFile | None = None
    timeout_s: float = 60.0

    @property
    def allows_shortcuts(self) -> bool:
        """They are safe for action search and the default summary; all else sees exact frames."""
        return self.summary is None or (
            self.summary.method == "events"
            and self.summary.sensitivity <= 1
            and not (self.method or self.descriptor)
        )

    def summary_recipe(self) -> str:
        """A fingerprint of all that decides the choice of frames."""
        settings = self.summary and replace(self.summary, model=self.summary.model and "")
        return files.digest(settings, self._view(), self.method, self.favoured)

    def action_recipe(self) -> str:
        return files.digest(self.models, self._view())

    def _view(self) -> CameraSettings:
        return replace(self.camera, name_time=None, timezone=None)


@dataclass(frozen=True)
class Job:
    source: Source
    order: Order

    @property
    def slug(self) -> str:
        return files.slug(self.source.name)

    @property
    def group(self) -> str:
        return f"{self.order.store}/{self.slug}"


def bare_result(job: Job, status: Status, message: str = "") -> VideoResult:
    """A result that says only what is known without opening the file."""
    source, camera = job.source, job.order.camera
    return VideoResult(
        video=source.name,
        status=status,
        message=message,
        path=files.printable(source.path),
        modified=source.modified or time.time(),
        started=clock.start_of(source.name, "", camera.name_time, camera.timezone),
        timezone=camera.timezone,
    )
