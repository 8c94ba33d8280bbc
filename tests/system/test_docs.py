"""The manual's examples run, its links lead somewhere, and its settings page is the code's."""

import os
import re
import shutil
import subprocess
import sys

import msgspec
import pytest

from helpers import BIN, ROOT
from keyreel.core import settings
from keyreel.sources import workflow

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SECTIONS = {
    "Summary: `[summary]`": settings.SummarySettings,
    "Camera: `[camera]`": settings.CameraSettings,
    "Exports: `[exports]`": settings.ExportSettings,
    "Vision: `[vision]`": settings.VisionSettings,
    "Searching: `[search]`": settings.SearchSettings,
    "Sending: `[notify]`": workflow.NotifySettings,
    "Cluster: `[cluster]`": settings.ClusterSettings,
    "Training actions": settings.ActionSettings,
    "The top of a workflow": workflow.Document,
    "A source: `[sources.NAME]`": workflow.SourceSettings,
}


def settings_page():
    lines = [
        "# Settings\n",
        "A setting has one name: `start_s` in Python and in a workflow's table, `--start-s` on the command line.",
        "In Python and workflows, regions are a list of lists: `[[0, 0, 1, 0.2]]`.",
    ]
    for title, kind in SECTIONS.items():
        lines += [f"\n## {title}\n", "| Setting | Default | Meaning |", "| --- | --- | --- |"]
        for field in msgspec.inspect.type_info(kind).fields:
            if about := getattr(field.type, "extra_json_schema", None):
                default = (
                    "required"
                    if field.required
                    else ""
                    if field.default in (None, ())
                    else f"`{msgspec.json.encode(field.default).decode()}`"
                )
                lines.append(f"| `{field.name}` | {default} | {about['description']} |")
    return "\n".join(lines) + "\n"


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == settings_page()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [each for each in PAGES if blocks(each, "(?:sh|python)")], ids=lambda page: page.name
)
def test_the_examples_run(page, taught, tmp_path):
    shutil.copytree(
        taught / "archive/entrance",
        tmp_path / "footage/entrance",
        ignore=lambda _, names: sorted(names)[1:],
    )
    os.utime(next(tmp_path.glob("footage/*/*")), (1e9, 1e9))
    shutil.copytree(taught / "lessons", tmp_path / "lessons")
    for store in ("actions.model-store", "keyreel-store"):
        shutil.copytree(taught / "waving.model-store", tmp_path / store)
    shutil.copy(taught / "labels.csv", tmp_path)
    (tmp_path / "nightly.toml").write_text("".join(blocks(ROOT / "docs/nightly.md", "toml")))
    commands = [
        line
        for block in blocks(page, "sh")
        for line in block.splitlines()
        if line.startswith("keyreel ")
    ]
    for program in (
        ["sh", "-ec", "\n".join(commands)],
        [sys.executable, "-c", "".join(blocks(page, "python"))],
    ):
        done = subprocess.run(
            program,
            cwd=tmp_path,
            env=os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
    assert (tmp_path / "review/index.html").is_file()


def test_links_lead_somewhere():
    links = [
        (page, *link.partition("#")[::2])
        for page in PAGES
        for link in re.findall(r"\]\(([^):]+)\)", page.read_text())
    ]
    assert len(links) > 10
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), (page, path)
        if anchor:
            assert anchor in [
                title.lower().replace(" ", "-")
                for title in re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            ]


if __name__ == "__main__":
    (ROOT / "docs/settings.md").write_text(settings_page())
