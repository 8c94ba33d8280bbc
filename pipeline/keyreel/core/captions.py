"""What is written on a picture to say where and when it was taken."""

from dataclasses import dataclass
from datetime import datetime

from keyreel.core import clock
from keyreel.core.records import Recording


@dataclass(frozen=True)
class Caption:
    name: str = ""
    started: datetime | None = None
    timezone: str | None = None

    @classmethod
    def of(cls, recording: Recording) -> "Caption":
        """With no clock, an offset means nothing without its file."""
        name = recording.camera if recording.started else recording.video
        return cls(name, recording.started, recording.timezone)

    def time(self, seconds: float) -> str:
        moment = clock.after(self.started, seconds, self.timezone)
        return f"{moment:%Y-%m-%d %H:%M:%S}" if moment else clock.offset_text(seconds)

    def at(self, seconds: float) -> str:
        return f"{self.name}  {self.time(seconds)}".strip()
