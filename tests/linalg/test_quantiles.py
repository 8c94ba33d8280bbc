import numpy as np
import pytest

from keyreel.core.quantiles import percentile


@pytest.mark.parametrize("dtype", ["u1", "i8", "f4", "f8"])
def test_percentiles_are_those_of_numpy_and_leave_their_input_alone(dtype):
    random = np.random.default_rng(0)
    for _ in range(200):
        values = (255 * random.random(random.integers(1, 9, random.integers(1, 4)))).astype(dtype)
        before, axis = values.copy(), int(random.integers(-1, values.ndim))
        percent = int(random.choice([0, 25, 35, 50, 90, 100]))
        expected = np.percentile(values, percent, axis)
        np.testing.assert_allclose(percentile(values, percent, axis), expected, 1e-6)
        assert np.array_equal(values, before)
