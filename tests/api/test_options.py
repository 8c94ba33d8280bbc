import inspect
import pydoc
from typing import get_type_hints

import pytest

import keyreel
from keyreel.api import options
from keyreel.core import settings

VIDEO = (settings.CameraSettings, settings.ClusterSettings)


@pytest.mark.parametrize(
    ("function", "kinds"),
    [
        (
            "summarize",
            (settings.SummarySettings, settings.ExportSettings, settings.VisionSettings, *VIDEO),
        ),
        ("actions.train", (settings.ActionSettings, settings.VisionSettings, *VIDEO)),
        ("actions.search", (settings.SearchSettings, *VIDEO)),
        ("run", VIDEO[1:]),
    ],
)
def test_editors_and_help_see_every_setting_with_its_default(function, kinds):
    function = eval(f"keyreel.{function}", {"keyreel": keyreel})
    defaults = {name: getattr(kind(), name) for kind in kinds for name in kind.__struct_fields__}
    if function is keyreel.actions.train:
        del defaults["detector"]
    (declared,) = function.__annotations__["options"].__args__
    assert (
        get_type_hints(declared).keys() == defaults.keys()
        and declared.__module__ == options.__name__
    )
    parameters = inspect.signature(function).parameters
    assert {name: parameters[name].default for name in defaults} == defaults
    assert "workers: Workers of the local cluster" in pydoc.render_doc(function)
