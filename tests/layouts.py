"""The ways in which recorders name their files."""

from datetime import UTC, timedelta

LAYOUTS = [
    "{name}/{t:%Y%m%d_%H%M%S}.mp4",
    "{name}/{t:%Y-%m-%d/%H.%M.%S}.mp4",
    "{t:%Y-%m-%d/%H}/{name}/{t:%M.%S}.mp4",
    "{name}/{t:%Y-%m-%d}/001/dav/{t:%H/%H.%M.%S}-{end:%H.%M.%S}[{flag}][0@0][0].dav",
    "Home_ch{number}_main_{t:%Y%m%d%H%M%S}_{end:%Y%m%d%H%M%S}.mp4",
    "{name}/{t:%YY%mM%dD%HH/%MM%SS}{count:02d}.mp4",
    "{name}/{unix}-{unix}.mp4",
    "{name} - {t:%-m-%-d-%Y, %-I.%M.%S%P}.mp4",
    "{t:%Y/%m/%d}/{name}_00_{t:%Y%m%d%H%M%S}.mp4",
    "{t:%Y%m%d}/{name}/{t:%H%M%S}.mkv",
    "{name}/{t:%Y/%m/%d/%H/%M/%S}.mp4",
    "{name}/{t:%Y%m%d%H}/{t:%MM%SS}_{unix}.mp4",
    "{name}/{t:%Y%m/%d/%H%M%S}.264",
    "{name}/{t:%Y%m%d}/record/{flag}{t:%y%m%d_%H%M%S}_{end:%H%M%S}.265",
    "{name}/RecM01_{t:%Y%m%d_%H%M%S}_{end:%H%M%S}_6D2{count:04X}_1A468F9.mp4",
    "{t:%Y-%m-%d_%H-%M-%S}-{name}.mp4",
    "{t:%Y-%m-%d_%H-%M-%S}_ch{number}.mp4",
    "{t:%Y%m%d-%H%M%S}_{number}.ts",
    "nvr/{t:%Y%m%d}AM/{name}-{t:%Y%m%d-%H%M%S}-{unix}{count:03d}-1.mp4",
    "192.168.1.6{number}_01_{t:%Y%m%d%H%M%S}000.mp4",
    "{name}/{t:%Y-%m-%dT%H:%M:%S}.mp4",
    "{name}/{t:%d.%m.%Y %H-%M-%S}.avi",
    "{name}/{t:%d-%m-%Y}/{t:%Hh%Mm%Ss}.avi",
    "{name} {t:%d %b %Y %H.%M.%S}.mp4",
    "{name}/{t:%B %-d, %Y at %-I.%M.%S %p}.mov",
    "{name}/{t:%Y-%m-%d/%H-%M-%S}/video.mp4",
    "{name}/{t:%Y/%Y-%m/%Y-%m-%d}/motion_{t:%Y%m%d_%H%M%S}_{count:04d}.mp4",
    "{t:%Y-%m-%d}/0{number}/{t:%H%M%S}.mp4",
    "{name}/{unix}000.mp4",
    "{name}/{count:05d}_{t:%Y%m%d_%H%M%S}.mp4",
    "{name}_{t:%H%M%S_%Y%m%d}.mp4",
    "{name}/{t:%Y年%m月%d日%H时%M分%S秒}.mp4",
]


def laid_out(layout, starts, names=("Door", "Back yard")):
    for number, name in enumerate(names, 1):
        for count, start in enumerate(starts):
            unix = int(start.replace(tzinfo=UTC).timestamp())
            fields = {"t": start, "end": start + timedelta(seconds=10), "flag": "MR"[count % 2]}
            yield (
                layout.format(name=name, number=number, unix=unix, count=count, **fields),
                number,
                start,
            )
