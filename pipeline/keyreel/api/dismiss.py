"""`keyreel.dismiss`."""

from keyreel.api import results
from keyreel.api.output import Output, write_to
from keyreel.api.when import check_camera
from keyreel.core import files
from keyreel.core.errors import plain_errors


def dismiss(out: files.PathLike, *, camera: str) -> None:
    """Put away a camera's alarms, as when it is retired, until it records again. Its results stay."""

    def work(output: Output) -> None:
        check_camera(output.catalog, camera, out)
        output.catalog.dismiss(camera, output.run)
        output.publish(output.new(), [], {"camera": camera})

    with plain_errors():
        folder = results.open(out).out
    write_to(folder, None, "dismiss", work)
