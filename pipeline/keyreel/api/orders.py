"""From what a caller passes to the order that workers carry out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from keyreel import files
from keyreel.errors import KeyreelError
from keyreel.graphs.job import Job, ModelFile, Order
from keyreel.graphs.own import OwnFunction
from keyreel.settings import SummarySettings, unknown
from keyreel.store.ledger import Recipe
from keyreel.version import VERSION

if TYPE_CHECKING:
    from keyreel.graphs.driver import Driver


def model_file(path: files.PathLike) -> ModelFile:
    from keyreel.store import models

    content = models.read(files.absolute(path))
    actions = models.parse(content, files.absolute(path)).actions
    return ModelFile(files.digest(content), tuple(actions), files.absolute(path))


def check_action(action: str, known: Sequence[str]) -> None:
    if action not in known:
        raise KeyreelError(f"For this model, {unknown('action', action, known)}")


def share_models(jobs: Sequence[Job], out: str) -> None:
    for order in {id(job.order): job.order for job in jobs}.values():
        for model in filter(None, (*(order.models or ()), order.favoured)):
            content = files.read(model.path) or b""
            if files.digest(content) != model.digest:
                raise KeyreelError(f"{model.path} changed while the run was starting. Run again.")
            if files.read(model.copy_in(out)) != content:
                files.write(model.copy_in(out), content)


def with_summary(
    order: Order,
    settings: SummarySettings,
    features: OwnFunction | None = None,
    method: OwnFunction | None = None,
) -> Order:
    """The order with its summary part; `features` and `method` are a user's own functions."""
    if order.camera.include or order.camera.ignore:
        from keyreel.features.grid import watched_cells

        if not watched_cells(order.camera.include, order.camera.ignore).any():
            raise KeyreelError(
                "The ignored regions cover all that is included. Leave something to watch."
            )
    favoured = None
    if settings.model is not None and settings.action is not None:
        favoured = model_file(settings.model)
        check_action(settings.action, favoured.actions)
    order = replace(order, summary=settings, method=method, favoured=favoured)
    if features is None:
        return order
    from keyreel.features.custom import Custom

    return replace(order, descriptor=Custom.of(features, settings.rate))


def own_functions(options: dict[str, Any]) -> dict[str, OwnFunction]:
    """Take `features` and `method` out of the options where they are functions, not names."""
    return {
        name: OwnFunction.of(options.pop(name))
        for name in ("features", "method")
        if callable(options.get(name))
    }


def recipe_of(order: Order) -> Recipe:
    """If this is unchanged, and the file too, so is its result."""
    common = VERSION, order.camera
    return Recipe(
        None
        if order.summary is None
        else files.digest(common, order.summary_recipe(), order.descriptor, order.exports),
        None
        if order.models is None
        else files.digest(common, order.action_recipe())
        if order.models
        else "",
    )


def with_descriptors(driver: "Driver", jobs: Sequence[Job]) -> Sequence[Job]:
    """The jobs, with the Fisher descriptors that they name. Mixtures are fitted once per store."""
    if all(job.order.summary is None or job.order.summary.features == "activity" for job in jobs):
        return jobs
    from keyreel.graphs.mixtures import with_fisher

    return with_fisher(driver, jobs)
