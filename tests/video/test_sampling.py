"""Which frames are sampled, and what a decoder must be told to show them in order."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from keyreel.video import index, spans

WHOLE = (0, math.inf)


def test_regular_groups_are_sampled_at_every_fifth_frame():
    for length in (1, 12, 25, 50):
        found = spans.sample(np.arange(500) / 25, 5, WHOLE, np.arange(0, 500, length))
        assert found.tolist() == list(range(0, 500, 5))


@given(st.lists(st.sampled_from([1, 7, 13, 25, 30, 37]), min_size=2, max_size=20))
def test_samples_return_to_the_i_frames_and_stay_nearly_even(lengths):
    *entries, count = np.cumsum([0, *lengths, 10])
    found = spans.sample(np.arange(count) / 25, 5, WHOLE, np.array(entries))
    assert found[0] == 0 and found[-1] >= count - 5
    assert np.diff(found[1:]).min(initial=5) >= 3 and np.diff(found).max() <= 7
    for start, length in zip(entries, lengths, strict=False):
        if length % 5 == 0:
            inside = found[(found >= start) & (found < start + length)]
            assert inside.tolist() == list(range(start, start + length, 5))


@given(st.permutations(range(9)))
def test_the_reorder_depth_is_the_least_buffer_that_shows_frames_in_order(numbers):
    def shown_with(depth):
        held, shown = [], []
        for number in numbers:
            held = sorted([*held, number])
            if len(held) > depth:
                shown.append(held.pop(0))
        return shown + held

    packets = np.zeros((9, len(index.FIELDS)), int)
    packets[:, index.NUMBER] = numbers
    least = next(depth for depth in range(9) if shown_with(depth) == list(range(9)))
    assert index.PacketRun("", packets, 0, False).reorder_depth == least
    assert index.PacketRun("", packets, 0, True).reorder_depth is None
