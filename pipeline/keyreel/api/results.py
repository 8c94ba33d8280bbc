"""The results under an output folder, as Python objects."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from keyreel import files
from keyreel.errors import KeyreelError
from keyreel.records import VideoResult, thumbnail_of
from keyreel.report import tables, words
from keyreel.report.cards import Counts
from keyreel.settings import unknown
from keyreel.store.ledger import FOLDER, Ledger

if TYPE_CHECKING:
    import pandas
    import xarray

_SHOWN_VIDEOS, _SHOWN_FRAMES = 12, 24


@dataclass(repr=False)
class Results:
    """What an output folder holds. The tables are DataFrames with its CSV files' columns."""

    out: str
    new: Sequence[VideoResult] = ()
    """What the run that returned this did, as against found done."""
    problems: Sequence[VideoResult] = ()
    """The partial and failed videos that decide that run's exit status."""
    notices: Sequence[str] = field(default_factory=list)

    @property
    def page(self) -> str:
        return f"{self.out}/index.html"

    @cached_property
    def results(self) -> list[VideoResult]:
        return Ledger(self.out).results()

    def __getitem__(self, video: str) -> VideoResult:
        for result in self.results:
            if result.video == video:
                return result
        raise KeyError(unknown("video", video, [result.video for result in self.results[:50]]))

    @property
    def videos(self) -> "pandas.DataFrame":
        return self._table("videos")

    @property
    def keyframes(self) -> "pandas.DataFrame":
        return self._table("keyframes")

    @property
    def actions(self) -> "pandas.DataFrame":
        table = self._table("actions")
        return table.assign(detected=table["detected"] == "true")

    @property
    def hits(self) -> "pandas.DataFrame":
        return self._table("hits")

    def features(self, video: str, name: str = "activity") -> "xarray.Dataset":
        return self._stored(video, "" if name == "activity" else f"/{name}")

    def saliency(self, video: str) -> "xarray.DataArray":
        return self._stored(video, "/summary")["saliency"]

    def _table(self, name: str) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(
            tables.rows_of(name, self.results), columns=tables.TABLES[name][0].split(",")
        )

    def _stored(self, video: str, stage: str) -> "xarray.Dataset":
        from keyreel.store.reading import open_stage

        store = last_summary(self.out)["store"] or f"{self.out}/store"
        return open_stage(f"{store}/{self[video].store}{stage}")

    def __repr__(self) -> str:
        return f"<Keyreel results in {self.out}: {words.tally(Counts.of(self.results))}>"

    def _repr_html_(self) -> str:
        from keyreel.report import pages

        def inline(image: str) -> str:
            return (
                base64.b64encode(files.read(f"{self.out}/{thumbnail_of(image)}") or b"").decode()
                if image
                else ""
            )

        chosen = sorted(
            self.results, key=lambda result: result.status == "ok" and not result.keyframes
        )[:_SHOWN_VIDEOS]
        shown = [
            (
                result,
                [(each.time_s, inline(each.image)) for each in result.keyframes[:_SHOWN_FRAMES]],
            )
            for result in chosen
        ]
        headline = f"{words.tally(Counts.of(self.results))}. All are on {self.page}"
        return pages.render("notebook.html", headline=headline, shown=shown)


def last_summary(out: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(files.read(f"{out}/summary.json") or b"", type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise KeyreelError(
            f"{out}/summary.json is missing or damaged. Run Keyreel on this folder again."
        ) from None


def open(out: files.PathLike) -> Results:
    """The results that an earlier run left under `out`."""
    path = files.absolute(out)
    if not files.exists(f"{path}/{FOLDER}"):
        raise KeyreelError(
            f"{path} holds no results. Give the folder that -o or `out` named, once a run has finished there."
        )
    return Results(path)
