"""The server's addresses."""

import logging
import mimetypes
import threading
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from keyreel.core.errors import KeyreelError, plain_errors
from keyreel.core.records import Recording
from keyreel.core.settings import Region, Seconds
from keyreel.review import feed, footage, marks, moments, pages, queries, region_changes
from keyreel.review.server import guard
from keyreel.review.server.site import Site
from keyreel.store.catalog import Catalog
from keyreel.store.event_index import When
from keyreel.video import helper

CODERS = 2
"""Pieces that are coded at once."""
_LONGEST_PIECE_S, _WAIT_S = 120.0, 5.0
_MOST_FOUND = 240
_WallTime = Annotated[float, msgspec.Meta(ge=0, le=2**33)]


class _Question(msgspec.Struct):
    camera: str | None = None
    start: _WallTime | None = None
    end: _WallTime | None = None
    label: str | None = None
    region: Region | None = None
    like: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f-]{19}$")] | None = None
    starred: bool = False
    by_unusual: bool = False

    @property
    def when(self) -> When:
        start, end = (
            default if each is None else datetime.fromtimestamp(each, UTC).replace(tzinfo=None)
            for each, default in ((self.start, datetime.min), (self.end, datetime.max))
        )
        return When(self.camera, start, end)


class _Marking(msgspec.Struct):
    event: str
    name: Literal["reviewed", "starred"]
    value: bool


class _Verdict(msgspec.Struct):
    recording: str
    start_s: Seconds
    end_s: Seconds
    action: Annotated[str, msgspec.Meta(pattern=r"^[^\x00-\x1f]*\S[^\x00-\x1f]*$", max_length=200)]
    verdict: Literal["yes", "no", ""]
    event: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f-]{0,19}$")] = ""


class _Piece(msgspec.Struct):
    start_s: Seconds
    end_s: Seconds
    kind: Literal["mp4", "webm"] = "mp4"


def create(out: str, secret: str | None) -> Flask:
    app, site = Flask(__name__, static_folder=None), Site(out)
    app.config["MAX_CONTENT_LENGTH"] = 1 << 16
    guard.protect(app, secret)
    _add_files(app, site)
    _add_questions(app, site)
    _add_marks(app, site)
    _add_playback(app, site)

    @app.errorhandler(Exception)
    def explain(error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return Response(error.description, error.code, mimetype="text/plain")
        try:
            with plain_errors():
                raise error
        except KeyreelError as known:
            return Response(str(known), 409, mimetype="text/plain")
        except Exception:
            logging.getLogger("keyreel").warning("%s failed: %r", request.path, error)
            return Response("That failed. Report it if it stays.", 500, mimetype="text/plain")

    return app


def _asked[T](kind: type[T]) -> T:
    try:
        if request.method == "POST":
            return msgspec.json.decode(request.get_data(), type=kind)
        return msgspec.convert(request.args.to_dict(), kind, strict=False)
    except msgspec.DecodeError as error:
        abort(400, str(error))


def _json(value: object) -> Response:
    return Response(
        msgspec.json.encode(value),
        mimetype="application/json",
        headers={"Cache-Control": "no-store"},
    )


def _recording(catalog: Catalog, key: str) -> Recording:
    return next(catalog.with_ids([key]), None) or abort(
        404, "That recording is no longer on record."
    )


def _add_files(app: Flask, site: Site) -> None:
    @app.get("/", defaults={"name": "index.html"})
    @app.get("/<path:name>")
    def file(name: str) -> Response:
        # On a disk this script is empty, so the pages themselves never change.
        is_ours = name == "assets/served.js"
        content = (
            (pages.ASSETS.parent / "server/served.js").read_bytes()
            if is_ours
            else site.content(name)
        )
        if content is None:
            abort(404, "There is no such page.")
        response = Response(
            content, mimetype=mimetypes.guess_type(name)[0], headers={"Cache-Control": "no-cache"}
        )
        response.add_etag()
        response.make_conditional(request, accept_ranges=True, complete_length=len(content))
        return response


def _add_questions(app: Flask, site: Site) -> None:
    @app.post("/api/events")
    def events() -> Response:
        asked = _asked(_Question)

        def answer(catalog: Catalog) -> list[moments.Moment]:
            if asked.starred:
                stars = (key for key, mark in marks.read(site.out).items() if mark.starred)
                return list(filter(None, (moments.with_id(catalog, key) for key in stars)))
            question = queries.Question(
                asked.when, asked.label, asked.region, asked.like, asked.by_unusual, _MOST_FOUND
            )
            return moments.of_entries(catalog, queries.answer(catalog, site.out, question))

        found = site.read(answer)
        cameras = [each.recording.camera for each in found]
        is_cut = len(found) >= _MOST_FOUND and not asked.starred
        return _json({"items": feed.items(found, site.out), "cameras": cameras, "cut": is_cut})

    @app.post("/api/changes")
    def changes() -> Response:
        asked = _asked(_Question)
        if (region := asked.region) is None or asked.camera is None:
            abort(400, "Name a camera and a region.")
        return _json(
            site.read(lambda catalog: region_changes.find(catalog, site.out, asked.when, region))
        )


def _add_marks(app: Flask, site: Site) -> None:
    @app.get("/api/marks")
    def all_marks() -> Response:
        found: dict[str, Any] = msgspec.to_builtins(marks.read(site.out))
        for row in marks.verdicts(site.out):
            found.setdefault(row["event"], {})["verdict"] = row["verdict"]
        return _json({"marks": found, "actions": site.read(Catalog.actions)})

    @app.post("/api/mark")
    def mark() -> Response:
        asked = _asked(_Marking)

        def recordings(catalog: Catalog) -> list[str]:
            found = moments.with_id(catalog, asked.event) or abort(
                404, "That event is no longer on record."
            )
            return [
                each.id
                for each in (
                    found.recording,
                    *footage.following(catalog, found.recording, found.end_s),
                )
            ]

        marks.put(site.out, asked.event, site.read(recordings), {asked.name: asked.value})
        return _json({})

    @app.post("/api/verdict")
    def verdict() -> Response:
        asked = _asked(_Verdict)
        if not 0 < asked.end_s - asked.start_s <= 5 * _LONGEST_PIECE_S:
            abort(400, "A span must end after it starts, and within ten minutes.")
        said = (asked.start_s, asked.end_s), asked.action.strip(), asked.verdict, asked.event
        site.read(
            lambda catalog: marks.judge(
                catalog, site.out, _recording(catalog, asked.recording), *said
            )
        )
        return _json({})


def _add_playback(app: Flask, site: Site) -> None:
    coders = threading.BoundedSemaphore(CODERS)

    @app.get("/play/<key>")
    def play(key: str) -> Response:
        asked = _asked(_Piece)
        span = asked.start_s, min(max(asked.start_s, asked.end_s), asked.start_s + _LONGEST_PIECE_S)
        pieces = site.read(
            lambda catalog: footage.pieces_from(catalog, site.out, _recording(catalog, key), *span)
        )
        if request.method == "HEAD" or "check" in request.args:
            return Response(mimetype=f"video/{asked.kind}")
        parts, video = [piece.frames() for piece in pieces], pieces[0].video

        def coded() -> Iterator[bytes]:
            try:
                yield b""
                yield from video.in_helper("playback:stream", parts, video.footage.size, asked.kind)
            except KeyreelError as error:  # too late for a status: the piece just ends
                logging.getLogger("keyreel").warning("%s: %s", key, error)
            finally:
                coders.release()
                helper.warm_up(CODERS)  # one that was stopped in the middle is gone

        if not coders.acquire(timeout=_WAIT_S):
            abort(503, "Other pieces are being played. Try again in a moment.")
        next(blocks := coded())  # from here on, closing it gives the coder back
        headers = {"Cache-Control": "no-store"}
        if request.range is None or request.range.ranges == [(0, None)]:
            return Response(blocks, mimetype=f"video/{asked.kind}", headers=headers)
        # Some browsers insist on ranges, and so on the whole file.
        response = Response(
            content := b"".join(blocks), mimetype=f"video/{asked.kind}", headers=headers
        )
        response.make_conditional(request, accept_ranges=True, complete_length=len(content))
        return response
