"""Reading a workflow file. Paths in it are relative to the file."""

import fnmatch
import os
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from msgspec import Meta, field

from keyreel.core import files, settings
from keyreel.core.errors import KeyreelError
from keyreel.core.settings import (
    CameraSettings,
    ClusterSettings,
    ExportSettings,
    SearchSettings,
    Settings,
    SummarySettings,
    VisionSettings,
)

MAX_BYTES = 1 << 20
Path = Annotated[str, Meta(min_length=1)]


class SourceSettings(Settings, frozen=True, kw_only=True, dict=True):
    path: Annotated[Path, Meta(description="A folder, a glob or an s3:// URL.")]
    include: Annotated[
        tuple[str, ...], Meta(description="Take only files that match one of these.")
    ] = ()
    exclude: Annotated[
        tuple[str, ...], Meta(description="Leave out files that match one of these.")
    ] = ()

    def takes(self, name: str, is_folder: bool = False) -> bool:
        """A folder may hold included files whatever its own name."""
        included, excluded = self._patterns
        return bool(is_folder or not self.include or included.match(name)) and not excluded.match(
            name
        )

    @cached_property
    def _patterns(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        return _any_of(self.include), _any_of(self.exclude)


def _any_of(patterns: Sequence[str]) -> re.Pattern[str]:
    """A pattern matches a path or any folder above it, in any letter case; `*` crosses folders."""
    plain = [
        pattern.replace("\\", "/").replace("**/", "*").removeprefix("./").rstrip("/")
        for pattern in patterns
    ]
    choices = [fnmatch.translate(each + tail) for each in plain for tail in ("", "/*")]
    return re.compile("|".join(choices) or "(?!)", re.IGNORECASE)


class NotifySettings(Settings, frozen=True, kw_only=True):
    urls: Annotated[
        tuple[str, ...],
        Meta(min_length=1, description="Apprise addresses. ${NAME} is taken from the environment."),
    ]
    actions: Annotated[
        tuple[str, ...] | None, Meta(description="Send only these actions' hits. By default, all.")
    ] = None
    k: Annotated[int, Meta(ge=1, le=200, description="Pictures in the digest.")] = 12


class Document(Settings, frozen=True, kw_only=True):
    out: Annotated[Path, Meta(description="Folder or s3:// URL for the page and the tables.")]
    store: Annotated[
        Path | None, Meta(description="Where features are kept, if not in out/store.")
    ] = None
    models: Annotated[
        tuple[Path, ...], Meta(description="Action models to search every video with.")
    ] = ()
    settle_s: Annotated[
        settings.Seconds, Meta(description="A file written this recently is pending.")
    ] = 60.0
    prune_after_days: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        Meta(
            description="Delete the results of footage that is gone and older than this. Never, by default."
        ),
    ] = None
    sources: dict[str, dict[str, Any]]
    summary: dict[str, Any] = field(default_factory=dict)
    camera: dict[str, Any] = field(default_factory=dict)
    cameras: dict[str, dict[str, Any]] = field(default_factory=dict)
    exports: dict[str, Any] = field(default_factory=dict)
    cluster: dict[str, Any] = field(default_factory=dict)
    search: dict[str, Any] = field(default_factory=dict)
    vision: dict[str, Any] | None = None
    notify: dict[str, Any] | None = None


@dataclass(frozen=True)
class Workflow:
    path: str
    document: Document
    sources: dict[str, SourceSettings]
    exports: ExportSettings
    cluster: ClusterSettings
    search: SearchSettings
    vision: VisionSettings
    notify: NotifySettings | None

    def located(self, path: str) -> str:
        return files.absolute(path, os.path.dirname(self.path))

    @property
    def out(self) -> str:
        return self.located(self.document.out)

    @property
    def store(self) -> str:
        return self.located(self.document.store) if self.document.store else f"{self.out}/store"

    def cameras_matching(self, *names: str) -> tuple[str, ...]:
        """The `[cameras]` tables for any of these: a file's folder, and its camera."""
        return tuple(
            key
            for key in self.document.cameras
            if key in names or any(map(_any_of([key]).match, names))
        )

    def settings_for(self, cameras: Sequence[str]) -> tuple[SummarySettings, CameraSettings]:
        """The common settings under those of these `[cameras]` tables, of which later ones win."""
        summary, camera = dict(self.document.summary), dict(self.document.camera)
        for key in cameras:
            table = self.document.cameras[key]
            for name in (name for name, value in table.items() if isinstance(value, dict)):
                raise KeyreelError(
                    f'{self.path}: [cameras.{key}.{name}] needs quotes and a slash: [cameras."{key}/{name}"]'
                )
            known = (*SummarySettings.__struct_fields__, *CameraSettings.__struct_fields__)
            settings.check_keys(table, known, f'{self.path}, [cameras."{key}"]: ')
            for name, value in table.items():
                (summary if name in SummarySettings.__struct_fields__ else camera)[name] = value
        summary |= {
            name: self.located(summary[name])
            for name in ("model", "mixtures")
            if isinstance(summary.get(name), str)
        }
        places = [f'cameras."{cameras[-1]}"'] * 2 if cameras else ["summary", "camera"]
        return (
            settings.build(SummarySettings, summary, f"{self.path}, [{places[0]}]: "),
            settings.build(CameraSettings, camera, f"{self.path}, [{places[1]}]: "),
        )


def _refuse_misplaced(table: dict[str, Any], where: str, title: str = "") -> None:
    """In TOML, a key below a [heading] belongs to that table, however many blank lines part them."""
    for key, value in table.items():
        if isinstance(value, dict):
            _refuse_misplaced(value, where, f"{title}.{key}".lstrip("."))
        elif title and key in ("out", "store", "models", "settle_s", "prune_after_days"):
            raise KeyreelError(
                f"{where}, [{title}]: '{key}' belongs at the top of the file, above the first heading."
            )


def _refuse_escapes(value: object, where: str, key: str = "") -> None:
    """Between double quotes, a Windows path's backslashes turn into line breaks and tabs."""
    if isinstance(value, dict):
        for name, each in value.items():
            _refuse_escapes([name, each], where, name)
    elif isinstance(value, list):
        for each in value:
            _refuse_escapes(each, where, key)
    elif isinstance(value, str) and (found := re.search(r"[\x00-\x1f]", value)):
        raise KeyreelError(
            f"{where}: {key!r} holds {found[0]!r}, which TOML reads as a control character. "
            "Write a path with forward slashes, or between single quotes."
        )


def _vision(table: dict[str, Any] | None, location: str) -> VisionSettings:
    """The table itself turns it on. A model's folder is relative to the file."""
    values = {"vision": table is not None, **(table or {})}
    for name in ("detector", "embedder"):
        if os.path.isdir(
            beside := os.path.join(os.path.dirname(location), str(values.get(name, "\0")))
        ):
            values[name] = beside
    return settings.build(VisionSettings, values, f"{location}, [vision]: ")


def _notify(table: dict[str, Any], where: str) -> NotifySettings:
    """An address may hold a secret, so no message repeats one."""
    urls = table.get("urls", [])
    urls = [urls] if isinstance(urls, str) else urls
    if not (isinstance(urls, list) and all(isinstance(each, str) for each in urls)):
        raise KeyreelError(f'{where}urls is a list of addresses, such as ["${{KEYREEL_NOTIFY}}"].')
    return settings.build(NotifySettings, table | {"urls": urls}, where)


def read(path: files.PathLike) -> Workflow:
    location = files.absolute(path)
    try:
        with open(location, "rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise KeyreelError(
                f"{location} is larger than the limit of 1 MB for a workflow. Is it the right file?"
            )
        values = tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise KeyreelError(f"Cannot read {location} ({error.strerror}). Check the path.") from None
    except UnicodeDecodeError:
        raise KeyreelError(f"{location} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise KeyreelError(
            f"{location} is not valid TOML: {error}. Text needs quotes, and Windows paths single ones."
        ) from None
    _refuse_misplaced(values, location)
    _refuse_escapes(values, location)
    document = settings.build(Document, values, f"{location}: ")
    if not document.sources or not all(re.fullmatch(r"[^/]+", name) for name in document.sources):
        raise KeyreelError(
            f'{location}: give each source a table with a name, without slashes: [sources.NAME] and path = "..."'
        )
    workflow = Workflow(
        location,
        document,
        {
            name: settings.build(SourceSettings, table, f"{location}, [sources.{name}]: ")
            for name, table in document.sources.items()
        },
        settings.build(ExportSettings, document.exports, f"{location}, [exports]: "),
        settings.build(ClusterSettings, document.cluster, f"{location}, [cluster]: "),
        settings.build(SearchSettings, document.search, f"{location}, [search]: "),
        _vision(document.vision, location),
        None if document.notify is None else _notify(document.notify, f"{location}, [notify]: "),
    )
    workflow.settings_for(())
    for key in document.cameras:
        workflow.settings_for([key])
        if not any(_any_of([key.partition("/")[0]]).match(name) for name in document.sources):
            problem = settings.unknown("source", key.partition("/")[0], document.sources)
            raise KeyreelError(
                f'{location}, [cameras."{key}"]: a camera is named "source/folder", and this has an {problem}'
            )
    return workflow
