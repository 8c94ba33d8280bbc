"""A helper job that draws the demo's footage: figures that walk, stop and wave, and weather."""

import math
from collections.abc import Iterator, Sequence
from datetime import timedelta

import cv2
import numpy as np

from keyreel.core.arrays import Array
from keyreel.video import clips
from keyreel.video.script import Script

SIZE = WIDTH, HEIGHT = 480, 270
_FPS = 25
_HORIZON = 150
_COATS = ((52, 58, 170), (150, 90, 40), (60, 120, 50), (40, 150, 205), (120, 60, 120), (50, 50, 55))
_WALLS = ((150, 170, 190), (190, 180, 165), (160, 178, 160))

_RAINDROPS = 60


def _texture(random: np.random.Generator, grain: int, strength: float) -> Array:
    coarse = random.normal(0, strength, (HEIGHT // grain + 1, WIDTH // grain + 1)).astype(
        np.float32
    )
    return np.asarray(cv2.resize(coarse, SIZE, interpolation=cv2.INTER_CUBIC)[:, :, None])


def _scene(place: int) -> Array:
    random = np.random.default_rng(place)
    scene = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    scene[:_HORIZON], scene[_HORIZON:] = _WALLS[place % len(_WALLS)], (118, 124, 128)
    joint = np.multiply(_WALLS[place % len(_WALLS)], 0.88).tolist()
    for course, y in enumerate(range(0, _HORIZON, 10)):
        cv2.line(scene, (0, y), (WIDTH, y), joint)
        for x in range(12 * (course % 2), WIDTH, 24):
            cv2.line(scene, (x, y), (x, y + 10), joint)
    for x in range(-WIDTH, 2 * WIDTH, 48):
        cv2.line(
            scene, (x, _HORIZON), (2 * x - WIDTH // 2, HEIGHT), (100, 105, 108), 1, cv2.LINE_AA
        )
    for y in (150, 162, 180, 206, 242):
        cv2.line(scene, (0, y), (WIDTH, y), (100, 105, 108))
    door = int(random.integers(4))
    for bay, x in enumerate(range(40, WIDTH, 115)):
        bottom, colour = (_HORIZON, (48, 70, 105)) if bay == door else (100, (150, 120, 85))
        cv2.rectangle(scene, (x, 45), (x + 52, bottom), colour, -1)
        cv2.rectangle(scene, (x, 45), (x + 52, bottom), (228, 230, 232), 2)
        cv2.line(
            scene, (x + 26, 45), (x + 26, bottom), (228, 230, 232) if bay != door else (35, 50, 80)
        )
    x = 20 + 115 * int(random.integers(1, 4))
    cv2.rectangle(scene, (x - 9, 140), (x + 9, 160), (60, 90, 150), -1)
    for dx, dy in random.integers(-12, 13, (14, 2)).tolist():
        cv2.circle(scene, (x + dx, 124 + dy), 7, (45, 105 + 2 * dy, 55), -1, cv2.LINE_AA)
    shade = np.linspace(1.05, 0.9, WIDTH, dtype=np.float32)[:, None]
    return np.asarray(
        (scene * shade + _texture(random, 2, 3) + _texture(random, 30, 5)).clip(0, 255), np.uint8
    )


def _figure(
    image: Array, x: float, ground: float, coat: Sequence[int], stride: float, wave: float | None
) -> None:
    tall = 0.55 * ground

    def limb(
        start: tuple[float, float],
        angles: Sequence[float],
        length: float,
        colour: Sequence[int],
        thick: float,
    ) -> None:
        for angle in angles:
            end = (
                start[0] + tall * length * math.sin(angle),
                start[1] + tall * length * math.cos(angle),
            )
            a, b = ((round(16 * point[0]), round(16 * point[1])) for point in (start, end))
            cv2.line(image, a, b, colour, max(1, round(tall * thick)), cv2.LINE_AA, 4)
            start = end

    hip = ground - 0.47 * tall
    shoulder = ground - 0.78 * tall
    sleeve = [round(0.75 * part) for part in coat]
    cv2.ellipse(
        image,
        (round(x), round(ground)),
        (round(tall / 5), round(tall / 28)),
        0,
        0,
        360,
        (84, 88, 92),
        -1,
        cv2.LINE_AA,
    )
    for side in (-1, 1):
        limb(
            (x + side * tall / 25, hip),
            (side * stride, side * stride * 0.6),
            0.23,
            (70, 52, 42),
            0.075,
        )
    limb((x, shoulder), (0,), 0.28, coat, 0.17)
    limb((x - tall / 10, shoulder), (stride - 0.1, stride), 0.16, sleeve, 0.055)
    limb(
        (x + tall / 10, shoulder),
        (0.1 - stride, -stride) if wave is None else (2.1 + 0.25 * wave, 2.8 + 0.7 * wave),
        0.17,
        sleeve,
        0.055,
    )
    limb((x, ground - 0.945 * tall), (0,), 0.001, (35, 40, 55), 0.13)
    limb((x, ground - 0.92 * tall), (0,), 0.001, (140, 170, 215), 0.115)


def _tree(image: Array, now: float) -> None:
    cv2.line(image, (410, 165), (412, 80), (40, 60, 85), 7, cv2.LINE_AA)
    for dx, dy, phase in np.random.default_rng(0).normal(0, (22, 17, 3), (70, 3)).tolist():
        sway = 4 * math.sin(1.9 * now) + 2.5 * math.sin(4.3 * now + phase)
        centre = round(16 * (412 + dx + sway)), round(16 * (62 + dy))
        cv2.circle(image, centre, 16 * 7, (40, 100 + 9 * phase, 50), -1, cv2.LINE_AA, 4)


def _rain(image: Array, random: np.random.Generator) -> Array:
    wet = image.copy()
    for x, y in random.integers(SIZE, size=(_RAINDROPS, 2)).tolist():
        cv2.line(wet, (x, y), (x - 3, y + 16), (235, 235, 235), 1, cv2.LINE_AA)
    return cv2.addWeighted(image, 0.6, wet, 0.4, 0)


def _clock(image: Array, text: str) -> None:
    cv2.rectangle(image, (4, 4), (158, 20), (0, 0, 0), -1)
    cv2.putText(image, text, (7, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.42, (255,) * 3, 1, cv2.LINE_AA)


def footage(script: Script) -> Iterator[bytes | None]:
    """An MP4 file in blocks."""
    seed, visits = script.seed, script.visits
    random, scene = np.random.default_rng(seed), _scene(script.place)
    grain = random.integers(0, 9, (HEIGHT + 64, WIDTH + 64, 1), dtype=np.uint8).repeat(3, axis=2)
    looks = [
        (
            script.coat or _COATS[(seed + n) % len(_COATS)],
            random.uniform(195, 250),
            random.uniform(0.3, 0.7) * WIDTH,
            script.heading or random.choice([-1, 1]),
        )
        for n in range(len(visits))
    ]

    def images() -> Iterator[tuple[float, Array]]:
        for now in (np.arange(round(script.seconds * _FPS)) / _FPS).tolist():
            image = scene.copy()
            if script.has_tree:
                _tree(image, now)
            for (enters, walk_s, stay_s, waves), (coat, ground, stop, heading) in zip(
                visits, looks, strict=True
            ):
                age = now - enters
                if 0 <= age < 2 * walk_s + stay_s:
                    edges = WIDTH / 2 + heading * (WIDTH / 2 + 30) * np.array([-1, 1])
                    x = float(
                        np.interp(
                            age,
                            np.cumsum([0, walk_s, stay_s, walk_s]),
                            [edges[0], stop, stop, edges[1]],
                        )
                    )
                    staying = walk_s <= age < walk_s + stay_s
                    _figure(
                        image,
                        x,
                        ground,
                        coat,
                        0 if staying else 0.45 * math.sin(9 * age),
                        math.sin(11 * age) if staying and waves else None,
                    )
            if script.has_rain:
                image = _rain(image, random)
            if script.started:
                _clock(image, f"{script.started + timedelta(seconds=now):%Y-%m-%d %H:%M:%S}")
            top, left = random.integers(64, size=2)
            yield now, cv2.add(image, grain[top : top + HEIGHT, left : left + WIDTH])

    yield from clips.encode(images(), SIZE)
