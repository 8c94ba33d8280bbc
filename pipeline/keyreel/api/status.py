"""`keyreel status`."""

from typing import Any

import msgspec

from keyreel import files
from keyreel.api import results, session
from keyreel.api.nightly import RUNS
from keyreel.report import publish


def status(out: files.PathLike) -> dict[str, Any]:
    """The last run and what needs attention. It takes no lock, so it works during a run."""
    with session.plain_errors():
        opened = results.open(out)
        last = results.last_summary(opened.out)
        names = files.names_in(f"{opened.out}/{RUNS}")
        whole = publish.overview(opened.out, nightly=bool(names))
    latest = max((name for name in names if name.endswith(".log")), default="")
    unfinished = latest and latest.removesuffix(".log") + ".json" not in names
    found = {
        "last_run": {name: value for name, value in last.items() if name != "videos"},
        "unfinished": f"{opened.out}/{RUNS}/{latest}" if unfinished else None,
        "on_record": whole.counts,
        "cameras": whole.cameras,
        "problems": [
            {"video": each.video, "status": each.status, "message": each.message}
            for each in whole.problems
        ],
        "page": opened.page,
    }
    return dict(msgspec.to_builtins(found))
