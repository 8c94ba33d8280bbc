"""`keyreel.status`."""

from typing import Any

import msgspec

from keyreel.api import results
from keyreel.core import files
from keyreel.core.errors import KeyreelError, plain_errors
from keyreel.migration import outputs
from keyreel.review import publish
from keyreel.store import runs
from keyreel.store.catalog import Catalog


def status(out: files.PathLike) -> dict[str, Any]:
    """The last run and what needs attention. It takes no lock, so it works during a run."""

    def report(catalog: Catalog) -> dict[str, Any]:
        if not (last := runs.last_finished(catalog, reading=True)[1]):
            raise KeyreelError(
                f"No run has finished in {opened.out}. Wait for it, or run it again."
            )
        whole, log = publish.overview(catalog), runs.unfinished_log(catalog)
        return {
            "last_run": last,
            "unfinished": log and f"{opened.out}/{log}",
            "on_record": whole.counts,
            "cameras": whole.alarms,
            "problems": [
                {"video": r.video, "status": r.status, "message": r.message} for r in whole.problems
            ],
            "more_problems": whole.problem_count - len(whole.problems),
            "page": opened.page,
        }

    with plain_errors():
        opened = results.open(out)
        return dict(msgspec.to_builtins(outputs.read(opened.out, report)))
