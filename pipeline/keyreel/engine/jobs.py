"""What is to be done with one input, and what came of it. Importing this loads nothing heavy."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from keyreel.core.errors import VideoError
from keyreel.core.records import Content, Footage, Named, Recording, Source
from keyreel.stages.registry import Plan


@dataclass(frozen=True)
class Job:
    source: Source
    plan: Plan
    earlier: tuple[Recording, ...] = ()
    """The recordings that this file may be, the likeliest first."""
    listed_by: str = ""
    """The workflow's source that lists it; empty for a single call."""
    named: Named = field(default_factory=Named)

    @classmethod
    def of(
        cls, source: Source, plan: Plan, earlier: Sequence[Recording], listed_by: str, named: Named
    ) -> "Job":
        """Workers need to know who those recordings are, and none of their results."""
        bare = (replace(each, summary=None, findings=None, notes={}, done={}) for each in earlier)
        return cls(source, plan, tuple(bare), listed_by, named)


@dataclass(frozen=True)
class Identity:
    """Which recording a file turned out to hold."""

    id: str
    video: str
    folder: str
    group: str
    """The path of its features."""
    content: Content
    duration_s: float
    footage: Footage | None
    """None for a matrix."""
    created: str
    """The time in its container or its `time` coordinate."""


@dataclass(frozen=True)
class Outcome:
    job: Job
    identity: Identity | None = None
    """None if the file could not be opened."""
    results: dict[str, Any] = field(default_factory=dict)
    """By stage."""
    error: VideoError | None = None
