"""From what a caller passes to a checked request."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from keyreel.core import files
from keyreel.core.errors import KeyreelError
from keyreel.core.fingerprint import fingerprint
from keyreel.core.own_function import OwnFunction
from keyreel.core.settings import SummarySettings, VisionSettings, unknown
from keyreel.stages.request import ModelFile, Request
from keyreel.stages.vision.weights import Weights


def checked_model(path: files.PathLike) -> ModelFile:
    from keyreel.stages.actions import model_file

    location = files.absolute(path)
    content = model_file.read(location)
    model = model_file.parse(content, location)
    embedder = Weights.of(*model.embedder).as_embedder() if model.embedder else None
    if (
        model.tokens
        and embedder
        and embedder.config()["hidden_size"] != model.tokens.landmarks.shape[2]
    ):
        raise KeyreelError(
            f"{location} does not fit its embedder, {embedder.name}. Train it again."
        )
    return ModelFile(fingerprint(content), tuple(model.actions), location, embedder=embedder)


def check_action(action: str, known: Sequence[str]) -> None:
    if action not in known:
        raise KeyreelError(f"For this model, {unknown('action', action, known)}")


def with_summary(
    request: Request,
    settings: SummarySettings,
    features: OwnFunction | None = None,
    method: OwnFunction | None = None,
) -> Request:
    """The request with its summary part; `features` and `method` are a user's own functions."""
    if any(request.regions):
        from keyreel.core.grid import watched_cells

        if not watched_cells(*request.regions).any():
            raise KeyreelError(
                "The ignored regions cover all that is included. Leave something to watch."
            )
    favoured = None
    if settings.model is not None and settings.action is not None:
        favoured = checked_model(settings.model)
        check_action(settings.action, favoured.actions)
    return replace(request, summary=settings, features=features, method=method, favoured=favoured)


def own_functions(options: dict[str, Any]) -> dict[str, OwnFunction]:
    """Take `features` and `method` out of the options where they are functions, not names."""
    return {
        name: OwnFunction.of(options.pop(name))
        for name in ("features", "method")
        if callable(options.get(name))
    }


def vision_of(settings: VisionSettings) -> tuple[Weights, Weights] | None:
    """Both networks, checked and downloaded before any work begins."""
    if not settings.vision:
        return None
    return Weights.of(settings.detector).as_detector(), Weights.of(settings.embedder).as_embedder()
