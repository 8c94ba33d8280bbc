import uuid

import dask.array
import numpy as np
import pytest
import xarray
import zarr
from hypothesis import given
from hypothesis import strategies as st

import keyreel
import paper
import servers
from keyreel.core.settings import SummarySettings
from keyreel.core.steps import fetch_all, keep, run_locally
from keyreel.linalg import lazy, svd
from keyreel.linalg.band import middle_band
from keyreel.stages.keyframes import methods, salient_svd
from keyreel.store.matrix import Matrix, ReadyMatrix


class InBlocks(Matrix):
    def __init__(self, values, rows):
        self.values, self.shape, self.rows = values.astype(np.float32), values.shape, rows

    block_rows = property(lambda self: self.rows)

    def read(self, start, stop):
        return self.values[start:stop]

    def timeline(self):
        return {"time": np.arange(self.shape[0]) / 25}


@pytest.fixture
def randomized(monkeypatch):
    """Force the out-of-core path, in several tasks."""
    monkeypatch.setattr(svd, "EXACT_UP_TO", 0)
    monkeypatch.setattr(svd, "_PART_VALUES", 20_000)


def assert_matches_paper(values, block_rows, count=10):
    matrix, dense = InBlocks(values, block_rows), values.astype(np.float32).astype(float)
    parts = svd.Parts.of(matrix)
    selection = methods.Selection(matrix, SummarySettings(k=count, alpha=0.5))
    saliency, spectrum, factors = run_locally(methods.band_saliency(parts, selection))
    for ours, true in zip(
        spectrum.band, paper.jenks_band(np.linalg.svd(dense, compute_uv=False)), strict=True
    ):
        assert abs(ours - true) <= max(1, 0.05 * true)
    expected = paper.saliency(dense, spectrum.band, 50)
    assert np.abs(saliency - expected).max() < 1e-3
    weights = salient_svd.frame_weights(saliency, 0.5)
    draws = run_locally(
        fetch_all(run_locally(methods.draw_by_leverage(parts, weights, count, 0, factors)))
    )
    expected = paper.leverage(dense * (0.5 + 0.5 * expected)[:, None], count)
    assert (
        np.abs(np.concatenate([each for _, each in draws]) - expected).max() < 1e-3 * expected.max()
    )
    return run_locally(keep([run_locally(methods.by_salient_svd(selection))]))[0].rows.tolist()


def test_randomized_path_matches_the_dense_paper_on_real_matrices(shared, randomized):
    for path in sorted((shared / "matrices").glob("*.npy")):
        assert_matches_paper(np.load(path), 64)


@pytest.mark.slow
def test_randomized_path_matches_the_dense_paper_on_room(room, randomized):
    results = keyreel.open(room)
    for video in results.videos.video:
        assert_matches_paper(results.features(video).features.values, 100, 12)


@pytest.mark.parametrize("power", [0.4, 1.0, 2.0])
def test_every_chunking_and_the_exact_path_choose_the_same_frames(power, monkeypatch):
    values = paper.with_spectrum(np.arange(1, 301) ** -power, 700, 300)
    exact = assert_matches_paper(values, 700)
    monkeypatch.setattr(svd, "EXACT_UP_TO", 0)
    monkeypatch.setattr(svd, "_PART_VALUES", 20_000)
    assert [assert_matches_paper(values, rows) for rows in (33, 256, 700)] == [exact] * 3


def band_of(values):
    matrix = InBlocks(values, 500)
    return run_locally(
        methods.band_saliency(svd.Parts.of(matrix), methods.Selection(matrix, SummarySettings()))
    )[1]


def test_a_large_matrix_stops_early_with_its_band_within_five_percent(randomized, monkeypatch):
    monkeypatch.setattr(svd, "_LARGE_VALUES", 1)
    monkeypatch.setattr(svd, "_PART_VALUES", 1 << 30)
    spectrum = np.arange(1, 2201) ** -0.5
    found, true = band_of(paper.with_spectrum(spectrum, 2200, 2200)), paper.jenks_band(spectrum)
    assert not found.capped
    assert found.band == pytest.approx(true, rel=0.05, abs=1)


def test_a_band_past_the_cap_is_reported(randomized, monkeypatch):
    monkeypatch.setattr(svd, "MAX_BASIS", 64)
    assert band_of(paper.with_spectrum(np.arange(1, 401) ** -0.1, 400, 400)).capped


@given(st.integers(0, 10**6), st.integers(20, 120), st.floats(0.3, 1.5))
def test_the_tail_matters_only_through_its_count_and_sum(seed, count, power):
    values = np.sort(
        np.random.default_rng(seed).uniform(0.8, 1.2, count) * np.arange(1, count + 1) ** -power
    )[::-1]
    true = paper.jenks_band(values)
    head = min(count, true[1] + 3)
    assert middle_band(values[:head], count, values[head:].sum()) == true


RANDOM = np.random.default_rng(0)
DEGENERATE = {
    "black": np.zeros((40, 30)),
    "frozen": np.tile(RANDOM.random(30), (40, 1)),
    "two singular values": paper.with_spectrum(np.array([2.0, 2.0, 1.0]), 40, 3),
    "rank below the count": RANDOM.random((40, 2)) @ RANDOM.random((2, 30)),
    "fewer frames than the count": RANDOM.random((3, 30)),
    "one frame": RANDOM.random((1, 30)),
    "one feature": RANDOM.random((40, 1)),
    "no saliency": np.tile(np.diag([3.0, 3.0, 3.0, 3.0]), (10, 1)),
}


@pytest.mark.parametrize("count", [1, 6])
@pytest.mark.parametrize("forced", [False, True])
def test_degenerate_matrices_give_exactly_the_count(tmp_path, monkeypatch, forced, count):
    if forced:
        monkeypatch.setattr(svd, "EXACT_UP_TO", 0)
    for name, values in DEGENERATE.items():
        np.save(tmp_path / f"{name}.npy", values)
    for method in ("salient-svd", "events"):
        for result in keyreel.summarize(
            tmp_path, tmp_path / "out", k=count, method=method, alpha=1
        ).results:
            frames = {frame.frame for frame in result.keyframes}
            assert (result.status, len(frames)) == (
                "ok",
                min(count, len(DEGENERATE[result.video[:-4]])),
            ), result


def test_column_selection_finds_one_frame_of_each_planted_direction(tmp_path):
    owner = np.repeat(np.arange(6), [200, 5, 90, 3, 150, 8])
    np.save(tmp_path / "m.npy", np.eye(6, 40)[owner] + RANDOM.normal(0, 0.002, (len(owner), 40)))
    (result,) = keyreel.summarize(
        tmp_path / "m.npy", tmp_path / "out", k=6, method="salient-svd"
    ).results
    assert [owner[frame.frame] for frame in result.keyframes] == list(range(6))


@pytest.mark.parametrize("kind", ["numpy", "dask", "xarray", "zarr", "fortran"])
def test_decompose_takes_every_kind_of_array(kind, tmp_path):
    spectrum = 0.8 ** np.arange(60)
    values = paper.with_spectrum(spectrum, 900, 400).astype(np.float32)
    zarr.create_array(str(tmp_path / "z"), data=values, chunks=(70, 90))
    np.save(tmp_path / "f.npy", np.asfortranarray(values))
    given_as = {
        "numpy": values,
        "dask": dask.array.from_array(values, (128, 150)),
        "xarray": xarray.DataArray(
            values.T, dims=("feature", "frame"), coords={"frame": np.arange(900) + 5}
        ),
        "zarr": tmp_path / "z",
        "fortran": tmp_path / "f.npy",
    }
    found = keyreel.decompose(given_as[kind], rank=8)
    np.testing.assert_allclose(found.singular_value, spectrum[:8], rtol=1e-4)
    np.testing.assert_allclose(found.leverage, paper.leverage(values, 8), atol=1e-5)
    rebuilt = (found.left_vectors * found.singular_value).dot(found.right_vectors, dim="component")
    assert np.linalg.norm(values - rebuilt) == pytest.approx(np.linalg.norm(spectrum[8:]), rel=1e-3)
    assert found.frame[0] == (5 if kind == "xarray" else 0)


@given(st.integers(0, 10**6))
def test_any_rows_of_any_zarr_layout_are_those_that_zarr_reads(tmp_path_factory, seed):
    random = np.random.default_rng(seed)
    shape, chunks = random.integers(1, 30, (2, 2)).tolist()
    layouts = [
        {},
        {"dimension_names": ["feature", "frame"]},
        {"chunk_key_encoding": {"name": "v2", "separator": "."}},
        {"serializer": zarr.codecs.BytesCodec(endian="big")},
        {"shards": [2 * side for side in chunks]},
        {"zarr_format": 2},
    ]
    path, layout = str(tmp_path_factory.mktemp("matrix")), layouts[seed % len(layouts)]
    dtype = random.choice(["uint8", "int16", "float16", "float32", "float64"])
    array = zarr.create_array(path, shape=shape, chunks=chunks, dtype=dtype, fill_value=7, **layout)
    array[shape[0] // 2 :] = random.integers(99, size=(shape[0] - shape[0] // 2, shape[1]))
    expected = array[:].T if "dimension_names" in layout else array[:]
    start, last = np.sort(random.integers(len(expected), size=2)).tolist()
    np.testing.assert_array_equal(
        ReadyMatrix(path).read(start, last + 1), expected[start : last + 1]
    )


@pytest.mark.parametrize("kind", ["made", "uneven", "centred", "overlapping", "persisted"])
def test_small_blocks_are_made_together_and_each_only_once(kind, tmp_path):
    def counted(block, block_id=None):
        (tmp_path / f"{block_id} {uuid.uuid4()}").touch()
        return block

    chunks = (7, 0, 53, *[10] * 94) if kind == "uneven" else 10
    values = np.random.default_rng(0).normal(size=(1000, 12)) * np.arange(1, 13)
    array = dask.array.from_array(values, (chunks, 12)).map_blocks(counted, meta=values[:0, :0])
    if kind == "centred":
        array, values = array - array.mean(axis=0), values - values.mean(axis=0)
    if kind == "overlapping":
        array, values = array[1:] - array[:-1], np.diff(values, axis=0)
    with servers.threaded_client(2):
        array = array.persist() if kind == "persisted" else array
        leverage = keyreel.decompose(array, 3).leverage
    left = np.linalg.svd(values, full_matrices=False)[0][:, :3]
    np.testing.assert_allclose(leverage, (left**2).sum(axis=1), atol=1e-8)
    assert len(list(tmp_path.iterdir())) == 100 - 4 * (kind == "uneven")


def test_a_lazy_svd_shares_its_blocks_with_the_callers_graph():
    made, values = [], np.random.default_rng(0).normal(size=(100, 6))
    array = dask.array.from_array(values, (10, 6))
    array = array.map_blocks(lambda block: made.append(1) or block, meta=values[:0, :0])
    leverage = keyreel.decompose(array, 2, compute=False).leverage.data
    own = array.to_delayed().ravel().tolist()
    dask.compute(leverage, own, scheduler="sync", optimize_graph=False)
    assert len(made) == 10


def test_blocks_are_joined_only_while_every_worker_keeps_some():
    array = dask.array.random.default_rng(0).random((1000, 12), chunks=(10, 12))
    assert [len(lazy.parts_of(array, fewest).groups) for fewest in (4, 50, 400)] == [4, 50, 100]


@pytest.mark.parametrize("power", [0.5, 1.0, 2.5])
def test_decompose_is_no_less_accurate_than_dask(power):
    spectrum = np.arange(1, 1001) ** -power
    values = paper.with_spectrum(spectrum, 2200, 2100).astype(np.float32)
    _, theirs, _ = dask.array.linalg.svd_compressed(
        dask.array.from_array(values, (500, -1)), 40, n_power_iter=2, iterator="QR", seed=0
    )
    errors = [
        np.abs(each / spectrum[:40] - 1).max()
        for each in (keyreel.decompose(values, 40).singular_value.values, theirs.compute())
    ]
    assert errors[0] <= errors[1]


@pytest.mark.parametrize("shape", [(50, 30), (3000, 2500)])
def test_decompose_drops_components_past_the_true_rank(shape):
    values = paper.with_spectrum(np.array([5.0, 2.0, 1.0]), *shape).astype(np.float32)
    found = keyreel.decompose(values, rank=20)
    np.testing.assert_allclose(found.singular_value, [5, 2, 1], rtol=1e-5)
    assert float(found.leverage.sum()) == pytest.approx(3, abs=1e-4)


def test_decompose_is_exact_up_to_2048_features_at_a_low_rank():
    values = np.random.default_rng(0).normal(size=(2000, 768)).astype(np.float32)
    left, spectrum, _ = np.linalg.svd(values.astype(float), full_matrices=False)
    found, leverage = keyreel.decompose(values, rank=8), np.square(left[:, :8]).sum(axis=1)
    np.testing.assert_allclose(found.singular_value, spectrum[:8], rtol=1e-8)
    np.testing.assert_allclose(found.leverage, leverage, atol=1e-4 * leverage.max())


@pytest.mark.parametrize(("zarr_format", "dtype"), [(2, "int16"), (3, "int16"), (3, "float32")])
def test_a_packed_matrix_is_unpacked_and_its_missing_values_are_no_numbers(
    tmp_path, zarr_format, dtype
):
    values = np.random.default_rng(0).integers(100, size=(30, 4)) / 4 + 7

    def saved(name):
        packing = {"dtype": dtype, "scale_factor": 0.25, "add_offset": 7, "_FillValue": -32768}
        xarray.Dataset({"features": (("frame", "feature"), values)}).to_zarr(
            tmp_path / name,
            encoding={"features": packing},
            zarr_format=zarr_format,
            consolidated=False,
        )
        return tmp_path / name

    found = keyreel.decompose(saved("whole"), rank=4).singular_value
    np.testing.assert_allclose(found, np.linalg.svd(values, compute_uv=False), rtol=1e-6)
    values[11] = np.nan
    found = keyreel.decompose(saved("with a hole"), rank=4).singular_value
    np.testing.assert_allclose(found, np.linalg.svd(np.delete(values, 11, 0))[1], rtol=1e-6)


def test_decompose_names_a_bad_value_and_a_bad_rank():
    values = np.ones((9, 4))
    values[7, 1] = np.nan
    with pytest.raises(keyreel.KeyreelError, match="Row 7 holds NaN"):
        keyreel.decompose(values)
    with pytest.raises(keyreel.KeyreelError, match="rank = 0"):
        keyreel.decompose(values, rank=0)
