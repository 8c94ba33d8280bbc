from datetime import UTC

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from keyreel.core.records import Event, Finding, Hit, KeyFrame, Problem, Recording, Summary
from keyreel.store.catalog import Catalog

number = st.floats(-1e6, 1e6) | st.integers(-5, 5)
text = st.text(max_size=8)
box = st.none() | st.tuples(*[number] * 4)
timed = {"start_s": number, "end_s": number, "image": text}
framed = timed | {"frame": st.integers(0, 10**9), "time_s": number, "box": box}


def several(kind, **fields):
    return st.lists(st.builds(kind, **fields), max_size=3).map(tuple)


events = several(
    Event, **framed, id=text, track=st.lists(st.tuples(*[number] * 5), max_size=2).map(tuple)
)
hits = several(Hit, **timed, score=number, peak_s=number)
recordings = st.builds(
    Recording,
    id=st.sampled_from(["1", "007", "1e3", "abc"]),
    **dict.fromkeys(("video", "camera", "path", "message"), text),
    duration_s=number,
    started=st.none()
    | st.datetimes(timezones=st.sampled_from([None, UTC])).filter(lambda t: 1971 < t.year < 9000),
    summary=st.none()
    | st.builds(Summary, keyframes=several(KeyFrame, **framed, score=number), events=events),
    findings=st.none()
    | several(Finding, action=text, score=number, detected=st.booleans(), hits=hits),
    problem=st.none() | st.builds(Problem, message=text),
)


@given(st.lists(recordings, max_size=4))
def test_what_is_put_last_comes_back_whole(found):
    catalog = Catalog.create(recordings=found)
    latest = {
        each.id: msgspec.json.decode(msgspec.json.encode(each), type=Recording) for each in found
    }
    assert {each.id: each for each in catalog} == latest and len(catalog) == len(latest)
    for recording in latest.values():
        catalog.remove(recording)
    assert [
        catalog.query(f"SELECT * FROM {name}")
        for name in ("recordings", "events", "keyframes", "hits")
    ] == [[]] * 4
