import shutil
import subprocess
import sys
import zipfile

from helpers import ROOT


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    unwanted = shutil.ignore_patterns("__pycache__", "*.egg-info")
    source = shutil.copytree(ROOT / "pipeline", tmp_path / "pipeline", ignore=unwanted)
    wanted = {each.relative_to(source).as_posix() for each in source.rglob("*") if each.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("keyreel/")} == wanted
