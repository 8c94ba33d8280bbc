"""Helper jobs that draw an action's evidence: warm points for it, cool points against it."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from keyreel.core.arrays import Array, Rows, sliced
from keyreel.core.clock import offset_text
from keyreel.core.picture import Size, fit
from keyreel.core.records import Interval
from keyreel.video import clips, stills
from keyreel.video.frames import Decoded
from keyreel.video.index import PacketRun

_WARM, _COOL, _NEUTRAL = (30, 110, 255), (255, 170, 60), (190, 190, 190)  # blue, green, red
_MOST_DRAWN = 48
_LINGER_S = 0.25
_STRIP_HEIGHT = 72
_NARROWEST = 640


def _scale_of(points: Rows) -> float:
    return float(np.percentile(np.abs(points["evidence"]), 90)) if len(points["evidence"]) else 0.0


def _draw_points(image: Array, points: Rows, full_strength: float) -> Array:
    """A plus or a minus in each ring says what its colour says."""
    height, width = image.shape[:2]
    line = max(1, round(width / 500))
    for place in np.argsort(np.abs(points["evidence"]), kind="stable")[-_MOST_DRAWN:]:
        strength = float(np.clip(points["evidence"][place] / (full_strength or 1), -1, 1))
        colour = np.add(
            _NEUTRAL, abs(strength) ** 0.5 * np.subtract(_WARM if strength > 0 else _COOL, _NEUTRAL)
        ).tolist()
        x, y = np.round(points["place"][place] * (width, height)).astype(int).tolist()
        cv2.circle(
            image,
            (x, y),
            round(points["radius"][place] * width),
            colour,
            line * (1 + (abs(strength) > 0.6)),
            cv2.LINE_AA,
        )
        cv2.line(image, (x - 4 * line, y), (x + 4 * line, y), colour, line)
        if strength > 0:
            cv2.line(image, (x, y - 4 * line), (x, y + 4 * line), colour, line)
    return image


def _strip(support: Array, width: int) -> Array:
    """Support over time: upward and warm for the action, downward and cool against it."""
    starts = np.arange(width) * len(support) // width
    reach = _STRIP_HEIGHT / 2 - 2
    above, below = (
        each.reduceat(support, starts) * reach / (np.abs(support).max() or 1)
        for each in (np.maximum, np.minimum)
    )
    level = _STRIP_HEIGHT // 2 - np.arange(_STRIP_HEIGHT)[:, None]
    strip = np.full((_STRIP_HEIGHT, width, 3), 28, np.uint8)
    strip[(level > 0) & (level <= above)], strip[(level < 0) & (level >= below)] = _WARM, _COOL
    strip[_STRIP_HEIGHT // 2] = _NEUTRAL
    return strip


def _with_strip(image: Array, strip: Array, seconds: float, covered: Interval) -> Array:
    whole = np.vstack([clips.caption(image, offset_text(seconds)), strip])
    cursor = round((seconds - covered[0]) / (covered[1] - covered[0]) * (whole.shape[1] - 2))
    whole[-_STRIP_HEIGHT:, cursor : cursor + 2] = 255
    return whole


def _legible(size: Size) -> Size:
    grown = max(1.0, _NARROWEST / size[0])
    return 2 * round(size[0] * grown / 2), 2 * round(size[1] * grown / 2)


def _enlarged(decoded: Decoded) -> Array:
    image = stills.upright(decoded)
    return cv2.resize(
        image, _legible((image.shape[1], image.shape[0])), interpolation=cv2.INTER_CUBIC
    )


def evidence(
    run: PacketRun, shown: Sequence[tuple[int, Rows]]
) -> Iterator[tuple[bytes, bytes, bytes] | None]:
    """For each ascending frame and its points: the marked picture, its thumbnail, and the plain one."""
    marks = (points for _, points in shown)
    for found in stills.exact_frames(run, [number for number, _ in shown]):
        if found is None:
            yield None
            continue
        plain, points = stills.jpeg(image := _enlarged(found[1])), next(marks)
        yield *stills.with_thumbnail(_draw_points(image, points, _scale_of(points))), plain


def still(
    run: PacketRun, number: int, points: Rows, support: Array, covered: Interval, suffix: str
) -> Iterator[bytes | None]:
    frames = stills.exact_frames(run, [number])
    while (found := next(frames)) is None:
        yield None
    image = _draw_points(_enlarged(found[1]), points, _scale_of(points))
    yield cv2.imencode(
        suffix, _with_strip(image, _strip(support, image.shape[1]), run.times()[number], covered)
    )[1].tobytes()


def video(
    run: PacketRun,
    frames: range,
    source_size: Size,
    points: Rows,
    support: Array,
    covered: Interval,
) -> Iterator[bytes | None]:
    size = _legible(fit(source_size, clips.CLIP_PIXELS))
    strip, full_strength = _strip(support, size[0]), _scale_of(points)

    def images() -> Iterator[tuple[float, Array]]:
        for seconds, image in clips.timed_images(run, frames, size):
            near = sliced(
                points,
                slice(*np.searchsorted(points["time"], (seconds - _LINGER_S, seconds + _LINGER_S))),
            )
            yield (
                seconds - covered[0],
                _with_strip(_draw_points(image, near, full_strength), strip, seconds, covered),
            )

    yield from clips.encode(images(), (size[0], size[1] + _STRIP_HEIGHT))
