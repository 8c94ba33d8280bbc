import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keyreel import KeyreelError
from keyreel.sources import labels

CLEAN = "video,start_s,end_s,label,group\nsub/a.mp4,1.5,62.5,fall,g\nsub/a.mp4,1.5,62.5,walk,g\nbé.mp4,,,,\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    (folder / "sub").mkdir()
    for name in ("sub/a.mp4", "bé.mp4"):
        (folder / name).touch()

    def read(text):
        (folder / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return [
            (each.source.name, each.span, sorted(each.labels), each.group)
            for each in labels.read(folder / "labels.csv")
        ]

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".5", ",5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("1.5", '"1,5"'),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("video,start_s,end_s,label", ' Video , "Start S",END_S , Label'),
        CLEAN.replace("\n", "\n\n,,,,\n"),
        "My video labels, May\n\nsep=,\n" + CLEAN,
        CLEAN.replace("sub/", ".\\sub\\"),
        CLEAN.replace("62.5", "1:02.5").replace("1.5", "0:00:01.500"),
        CLEAN.replace(",", ", ").replace("\n", ",\n"),
        CLEAN.replace("label", "action"),
        CLEAN.replace("video,start_s,end_s", "file,start,end"),
        CLEAN.replace("group", "groups"),
        CLEAN.replace("group", "Subject"),
        CLEAN.replace("bé.mp4,,,", "bé.mp4,,,none"),
        CLEAN.replace("bé.mp4,,,", "bé.mp4,,,N/A"),
        CLEAN.replace("fall", '"fall, walk"'),
        CLEAN.replace("walk,g", "walk\u200b,g\u00a0"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, text):
    assert read(text) == [
        ("sub/a.mp4", (1.5, 62.5), ["fall", "walk"], "g"),
        ("bé.mp4", (0, math.inf), [], "bé.mp4"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("62.5,walk", "soon,walk"), "line 3: 'soon' is not a time"),
        (CLEAN.replace("1.5", "nan"), "line 2: 'nan' is not a time"),
        (CLEAN.replace("1.5", ""), "line 2: one time is empty"),
        (CLEAN.replace("fall", "fall\x00"), "line 2: .* control character"),
        (CLEAN.replace("1.5", "-1"), "line 2: '-1' is not a time"),
        (CLEAN.replace("62.5", "1"), "line 2: end_s .* is not after"),
        (CLEAN.replace("62.5", '"1,250"'), "line 2: .* decimals or thousands"),
        (CLEAN.replace(".5", ",5"), "line 2: 7 cells under 5 headings"),
        (CLEAN.replace("bé", "gone"), "line 4: there is no video .*gone.mp4"),
        (CLEAN.replace("bé.mp4", "sub"), "line 4: sub: It is a folder"),
        (CLEAN.replace("bé.mp4,,,", ",,,x"), "line 4: the row names no video"),
        (CLEAN.replace("walk,g", "walk,h"), "line 3: this span is in group 'g'"),
        (CLEAN.replace("group", "subject,person"), "may each be the group"),
        (CLEAN.replace("walk", "Fall"), "is spelled"),
        (CLEAN.replace(",,,,", ",,,,G"), "'G' is spelled 'g'"),
        (CLEAN.replace("walk", '"walk'), "quotation marks"),
        (CLEAN.replace("end_s", "length"), "line 1: the header needs exactly one 'end_s'"),
        (CLEAN.partition("\n")[2], "has no header"),
        (CLEAN.partition("\n")[0], "has no rows"),
        (CLEAN.encode("cp1252"), "line 4: not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_line(read, text, message):
    with pytest.raises(KeyreelError, match=message):
        read(text)


def test_spaces_of_any_kind_do_not_split_an_action_in_two(read):
    text = CLEAN.replace("fall", "sit\u00a0down").replace("walk", "sit  down")
    assert read(text)[0][2] == ["sit down"]


def test_a_file_past_the_limit_is_refused(read):
    with pytest.raises(KeyreelError, match="limit of 64 MB"):
        read(bytes(labels.MAX_BYTES + 1))


@given(st.integers(1, 10**8))
def test_clock_times_equal_seconds(read, milliseconds):
    minutes, rest = divmod(milliseconds, 60_000)
    written = f"{minutes // 60}:{minutes % 60:02d}:{rest / 1000:06.3f}"
    assert read(f"video,start_s,end_s,label\nbé.mp4,0,{written},x")[0][1] == (
        0,
        milliseconds / 1000,
    )
