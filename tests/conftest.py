import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings

import browsing
import servers
from footage import crossing, write_video
from helpers import SHARED, need

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_pyfunc_call():
    """Decoders are kept between calls for as long as the environment stays the same."""
    os.environ.pop("PYTEST_CURRENT_TEST", None)


def _once(tmp_path_factory, name, make):
    """An output that is made once for all test processes. Tests change only copies."""
    from filelock import FileLock

    root = tmp_path_factory.getbasetemp()
    folder = (root.parent if os.environ.get("PYTEST_XDIST_WORKER") else root) / name
    with FileLock(f"{folder}.lock"):
        if not (folder / "index.html").exists():
            make(folder)
    return folder


@pytest.fixture(scope="session")
def shared():
    need(SHARED.is_dir(), f"the real test data in {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Ten seconds in which a box crosses from 2 to 3.5 s and from 6 to 7.5 s."""
    return write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", crossing())


@pytest.fixture
def cluster(tmp_path):
    with servers.DaskCluster(tmp_path / "dask") as running:
        yield running


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """The URL of an empty bucket on a real MinIO, with the environment set to reach it."""
    import s3fs

    with servers.minio(tmp_path / "minio") as environment:
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        s3fs.S3FileSystem().mkdir("my-bucket")
        yield "s3://my-bucket"
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture(scope="session")
def taught(tmp_path_factory):
    import waving

    return _once(tmp_path_factory, "taught", waving.build)


@pytest.fixture(scope="session")
def room(tmp_path_factory, shared):
    """The default summary of `room`."""
    import keyreel

    return _once(tmp_path_factory, "room", lambda out: keyreel.summarize(shared / "room", out))


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browsing.chromium(), args=browsing.OFFLINE)


@pytest.fixture
def page(browser):
    """Any console message, script error or request that leaves this machine fails the test."""
    page, noise = browser.new_page(), []
    own = ("file:", "data:", "blob:", "http://127.0.0.1:")
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", lambda error: noise.append(error))
    page.on("request", lambda request: request.url.startswith(own) or noise.append(request.url))
    page.set_default_timeout(15_000)
    yield page
    page.close()
    assert noise == []
