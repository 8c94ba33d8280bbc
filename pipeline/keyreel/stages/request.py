"""What a caller asks for. Importing this loads nothing heavy."""

from dataclasses import dataclass, field
from typing import Literal

from keyreel.core.errors import KeyreelError
from keyreel.core.own_function import OwnFunction
from keyreel.core.settings import CameraSettings, ExportSettings, Region, SummarySettings
from keyreel.stages.vision.weights import Weights


@dataclass(frozen=True)
class ModelFile:
    """A checked model."""

    fingerprint: str
    actions: tuple[str, ...]
    path: str = field(compare=False)
    copy: str = field(default="", compare=False)
    """Where workers read it, if they need not reach the original."""
    embedder: Weights | None = field(default=None, compare=False)
    """Whose tokens it learnt from, if it did."""


@dataclass(frozen=True)
class Request:
    """What is asked for each video of a camera."""

    store: str = ""
    out: str = ""
    camera: CameraSettings = field(default_factory=CameraSettings)
    summary: SummarySettings | None = None
    exports: ExportSettings = field(default_factory=ExportSettings)
    features: OwnFunction | None = None
    method: OwnFunction | None = None
    """A user's own, in place of those that `summary` names."""
    models: tuple[ModelFile, ...] = ()
    favoured: ModelFile | None = None
    threshold: float = 0.0
    vision: tuple[Weights, Weights] | None = None
    """The detector and the embedder."""
    timeout_s: float = 60.0
    packed_clips: Literal["all", "quiet", "none"] = "quiet"
    """Which clips are stored as one file each."""

    @property
    def regions(self) -> "Regions":
        return self.camera.include, self.camera.ignore

    @property
    def tokens_from(self) -> Weights | None:
        embedders = {
            each.embedder for each in (*self.models, self.favoured) if each and each.embedder
        }
        if len(embedders) > 1:
            raise KeyreelError(
                "These models were trained with different embedders. Train them with one, or search apart."
            )
        return next(iter(embedders), None)

    @property
    def features_stage(self) -> str:
        """The stage whose rows the key-frames are chosen from."""
        assert self.summary is not None
        if self.features is not None:
            return "custom"
        return "motion" if self.summary.features == "activity" else "fisher"


Regions = tuple[tuple[Region, ...], tuple[Region, ...]]
"""Those to include, and those to ignore."""
