"""What one file of the demo's footage shows."""

from dataclasses import dataclass
from datetime import datetime

Visit = tuple[float, float, float, bool]
"""When a figure enters, how long it walks each way, how long it stays, and whether it waves."""


@dataclass(frozen=True)
class Script:
    place: int
    seed: int
    seconds: float
    visits: list[Visit]
    started: datetime | None = None
    """What the clock in the picture shows first."""
    heading: int = 0
    """1 for rightwards, -1 for leftwards, 0 for either."""
    coat: tuple[int, int, int] | None = None
    has_tree: bool = False
    has_rain: bool = False
