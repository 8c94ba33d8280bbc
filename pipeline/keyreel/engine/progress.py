"""Progress on standard error: a bar in a terminal, and plain lines under cron."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from tqdm import tqdm

_LINE_EVERY_S = 15
_FORMAT = "{desc}: {percentage:3.0f}%{bar}{elapsed} elapsed, {remaining} remaining"


class _Lines:
    """Gives each of tqdm's redrawings a line of its own."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)

    def flush(self) -> None:
        pass


@contextlib.contextmanager
def progress_bar(label: str, total: float, shown: bool) -> Iterator[Callable[[float], None]]:
    live = sys.stderr.isatty() or "ipykernel" in sys.modules
    with tqdm(
        desc=label,
        total=total,
        disable=not shown,
        file=sys.stderr if live else _Lines(),
        bar_format=_FORMAT.replace("{bar}", " |{bar}| " if live else ", "),
        mininterval=0.2 if live else _LINE_EVERY_S,
        maxinterval=_LINE_EVERY_S,
        miniters=0,
        smoothing=0,
        leave=not live,
    ) as bar:

        def advance(amount: float) -> None:
            bar.update(min(amount, total - bar.n))

        yield advance
