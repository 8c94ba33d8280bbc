"""From what a caller passes to the order that workers carry out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from keyreel import files
from keyreel.errors import KeyreelError
from keyreel.graphs.job import Job, ModelFile, Order, code_digest
from keyreel.settings import SummarySettings, unknown
from keyreel.store.ledger import Recipe
from keyreel.version import VERSION

if TYPE_CHECKING:
    from keyreel.graphs.driver import Driver


def model_file(path: files.PathLike) -> ModelFile:
    from keyreel.store import models

    content = models.read(files.absolute(path))
    actions = models.parse(content, files.absolute(path)).actions
    return ModelFile(content, files.digest(content), tuple(actions))


def check_action(action: str, model: ModelFile) -> None:
    if action not in model.actions:
        raise KeyreelError(f"The model has an {unknown('action', action, model.actions)}".replace("has an unknown", "knows no"))


def with_summary(
    order: Order, settings: SummarySettings, features: Callable[..., Any] | None = None, method: Callable[..., Any] | None = None
) -> Order:
    """The order with its summary part; `features` and `method` are a user's own functions."""
    if order.camera.include or order.camera.ignore:
        from keyreel.features.grid import watched_cells

        if not watched_cells(order.camera.include, order.camera.ignore).any():
            raise KeyreelError("The ignored regions cover all that is included. Leave something to watch.")
    favoured = None
    if settings.model is not None and settings.action is not None:
        favoured = model_file(settings.model)
        check_action(settings.action, favoured)
    order = replace(order, summary=settings, method=method, favoured=favoured)
    if features is None:
        return order
    from keyreel.features.custom import Custom

    return replace(order, descriptor=Custom.of(features, code_digest(features), settings.rate))


def own_functions(options: dict[str, Any]) -> dict[str, Any]:
    """Take `features` and `method` out of the options where they are functions, not names."""
    return {name: options.pop(name) for name in ("features", "method") if callable(options.get(name))}


def recipe_of(order: Order) -> Recipe:
    """If this is unchanged, and the file too, so is its result."""
    common = VERSION, order.camera
    return Recipe(
        order.summary and files.digest(common, order.summary_recipe(), order.descriptor, order.exports),
        None if order.models is None else files.digest(common, order.action_recipe()) if order.models else "",
    )


def with_descriptors(driver: "Driver", jobs: Sequence[Job]) -> Sequence[Job]:
    """The jobs, with the Fisher descriptors that they name. Mixtures are fitted once per store."""
    if all(job.order.summary is None or job.order.summary.features == "activity" for job in jobs):
        return jobs
    from keyreel.graphs.mixtures import with_fisher

    return with_fisher(driver, jobs)
