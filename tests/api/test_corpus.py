"""Many matrices as one: `decompose`, `--corpus`, and manners towards Dask and xarray."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client

import keyreel
from footage import crossing, write_video
from helpers import cli, table

RANDOM = np.random.default_rng(0)
MIXING = RANDOM.normal(size=(40, 40)) * np.arange(1, 41) ** -1.0


def leverage_of(matrix, rank):
    return np.square(np.linalg.svd(matrix.astype(float), full_matrices=False).U[:, :rank]).sum(1)


@pytest.fixture(scope="module")
def matrices(tmp_path_factory):
    folder, parts = tmp_path_factory.mktemp("matrices"), []
    for number, rows in enumerate((90, 1, 260, 130)):
        parts.append((RANDOM.normal(size=(rows, 40)) @ MIXING.T + 3).astype("f4"))
        if number % 2:
            np.save(folder / f"m{number}.npy", parts[-1])
        else:
            values = xr.DataArray(
                parts[-1], {"time": ("frame", np.arange(rows) / 2)}, ("frame", "f")
            )
            values.to_dataset(name="x").chunk(frame=64).to_zarr(
                folder / f"m{number}.zarr", consolidated=False
            )
    return folder, np.concatenate(parts)


@pytest.mark.parametrize("rank", [1, 8, 39])
def test_a_folder_a_glob_and_a_list_give_numpys_leverage_and_rows_keep_their_origin(matrices, rank):
    folder, whole = matrices
    given = {1: folder, 8: f"{folder}/m*", 39: sorted(folder.iterdir())}[rank]
    found, expected = keyreel.decompose(given, rank), leverage_of(whole, rank)
    assert np.abs(found.leverage - expected).max() < 1e-4 * expected.max()
    assert list(found.video.values[89:92]) == ["m0.zarr", "m1.npy", "m2.zarr"]
    assert list(found.frame.values[89:93]) == [89, 0, 0, 1]
    assert list(found.time.values[[89, 92, -1]]) == [44.5, 0.5, 129 / 25]
    assert not found.error.any()


def test_matrices_of_other_widths_and_a_bad_one_are_named(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((5, 3)))
    np.save(tmp_path / "b.npy", np.ones((5, 4)))
    with pytest.raises(keyreel.KeyreelError, match=r"b\.npy has 4 features, and a\.npy has 3"):
        keyreel.decompose(tmp_path)
    np.save(tmp_path / "b.npy", np.full((5, 3), np.inf))
    with pytest.raises(keyreel.KeyreelError, match=r"b\.npy: Row 0 holds"):
        keyreel.decompose(tmp_path)


@pytest.mark.parametrize("width", [40, 2100])
def test_without_compute_nothing_is_read_and_it_joins_the_callers_graph(width):
    few = RANDOM.normal(size=(2200, 12)) * 2.0 ** -np.arange(12)
    whole = few @ np.linalg.qr(RANDOM.normal(size=(width, 12))).Q.T
    reads = []
    array = da.from_array(whole, (500, -1)).map_blocks(
        lambda b: reads.append(1) or b, meta=whole[:0]
    )
    lazy = keyreel.decompose(xr.DataArray(array, dims=("frame", "feature")), 5, compute=False)
    assert not reads and all(dask.is_dask_collection(each) for each in lazy.data_vars.values())
    expected = leverage_of(few, 5)
    leverage, top = dask.compute(lazy.leverage, array[lazy.leverage.data.argmax()])
    np.testing.assert_allclose(leverage, expected, atol=1e-4 * expected.max())
    assert np.array_equal(top, whole[expected.argmax()])


def test_a_lazy_wide_svd_runs_on_the_callers_cluster_of_one_thread():
    few, basis = RANDOM.normal(size=(2200, 4)), np.linalg.qr(RANDOM.normal(size=(2100, 4))).Q
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    with Client(n_workers=1, threads_per_worker=1, processes=False, **options):
        lazy = keyreel.decompose(da.from_array(few, (1100, -1)) @ basis.T, 6, compute=False)
        values = lazy.singular_value.values
    np.testing.assert_allclose(values, [*np.linalg.svd(few, compute_uv=False), 0, 0], 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("power", "tolerance"), [(0.5, 0.05), (0.5, 1e-3), (0.2, 1e-3), (1.0, 1e-7)]
)
def test_a_wide_matrix_is_within_the_tolerance_and_says_how_near(power, tolerance):
    from scipy.fft import dct

    values = np.arange(1, 2101) ** -power
    whole = dct(dct(np.diag(values), norm="ortho")[RANDOM.permutation(2100)].T, norm="ortho")
    found = keyreel.decompose(whole, 10, tolerance=tolerance)
    error = np.abs(found.singular_value / values[:10] - 1).max()
    assert error <= found.error.max() + 1e-12 and found.error.max() <= tolerance


def test_an_outputs_features_are_a_corpus_and_are_those_that_were_used(clip, tmp_path):
    def columns(rgb):
        return rgb.mean(axis=(0, 2))[::32]

    results = keyreel.summarize(clip, tmp_path / "out", features=columns, k=2)
    used = results.features("clip.mp4")
    assert used.features.shape[1] == 10
    for given in (tmp_path / "out", results):
        found = keyreel.decompose(given, 2)
        np.testing.assert_allclose(found.leverage, leverage_of(used.features.values, 2), atol=1e-5)
        assert set(found.video.values) == {"clip.mp4"} and found.frame.values[1] == 5


def bursts(places, rows=400, width=16):
    matrix = RANDOM.normal(0, 0.05, (rows, width))
    for start, column in places:
        matrix[start : start + 20, column] += 4
    return matrix


@pytest.mark.parametrize("method", ["events", "salient-svd", "uniform"])
def test_a_corpus_summary_has_k_frames_in_all_and_repeats_nothing(tmp_path, method):
    (tmp_path / "in").mkdir()
    plans = [[(50, 0), (200, 0), (300, 0)]] * 3 + [[(100, 1), (250, 0)], [], [(150, 2)]]
    for number, places in enumerate(plans):
        np.save(tmp_path / f"in/m{number}.npy", bursts(places))
    results = keyreel.summarize(tmp_path / "in", tmp_path / "out", corpus=True, k=3, method=method)
    rows = table(tmp_path / "out/keyframes.csv")
    assert len(rows) == 3 and set(results.videos.status) == {"ok"}
    shown = [np.load(tmp_path / "in" / each["video"])[int(each["frame"])] for each in rows]
    if method != "uniform":
        assert sorted(each.argmax() for each in shown if each.max() > 2) == [0, 1, 2]
    assert "quiet" not in repr(results)
    assert (
        len(keyreel.summarize(tmp_path / "in", tmp_path / "out", k=3, method=method).keyframes)
        == 18
    )


def test_a_corpus_of_videos_shows_each_different_event_before_any_twice(tmp_path):
    for name, row, events in [(n, 0.6, [(1, 2.5)]) for n in "abc"] + [
        ("d", 0.15, [(1, 2.5)]),
        ("e", 0, []),
    ]:
        write_video(
            tmp_path / f"in/{name}.mp4", crossing(events, 4, row=row, noise=1 + ord(name) / 99)
        )
    (tmp_path / "in/f.mp4").write_bytes(b"no video")
    cli("summarize", tmp_path / "in", "-o", tmp_path / "out", "--corpus", "-k", 2, status=1)
    first, second = table(tmp_path / "out/keyframes.csv")
    assert first["video"] < second["video"] == "d.mp4"
    assert all(
        1 <= float(e["time_s"]) < 2.5 and (tmp_path / "out" / e["image"]).exists()
        for e in (first, second)
    )
    many = keyreel.summarize(tmp_path / "in", tmp_path / "out", corpus=True, k=30)
    assert len(many.keyframes) == 30
    assert (
        "needs -k"
        in cli("summarize", tmp_path / "in", "-o", tmp_path / "x", "--corpus", status=2).stderr
    )


def test_summarize_takes_arrays_with_their_own_times(tmp_path):
    values = bursts([(200, 3)])
    times = pd.date_range("2026-05-24 18:00", periods=400, freq="2s")
    named = xr.DataArray(da.from_array(values.T, 100), {"time": times}, ("f", "time"), name="bats")
    results = keyreel.summarize([values, named], tmp_path / "out")
    assert [k.time_s // 1 for k in results["array1"].keyframes] == [8]
    (frame,) = results["bats"].keyframes
    assert frame.time_s == 2 * frame.frame and 200 <= frame.frame < 220
    assert results["bats"].started.replace(tzinfo=None) == times[0]
    np.testing.assert_allclose(results.features("bats").features, values)
    assert not keyreel.summarize(named, tmp_path / "out").new
    keyreel.forget(tmp_path / "out")
    assert not list((tmp_path / "out/arrays").iterdir())
    with pytest.raises(keyreel.KeyreelError, match=r"Array 1: .* shape \(2, 2, 2\)"):
        keyreel.summarize(np.ones((2, 2, 2)), tmp_path / "out")


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_missing_rows_are_never_chosen_and_values_are_scaled(tmp_path, zarr_format):
    values = bursts([(300, 1)])
    values[100:140] = values[20, 5] = np.nan
    packing = {"x": {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -32768}}
    xr.Dataset({"x": (("frame", "f"), values)}).to_zarr(
        tmp_path / "m.zarr", encoding=packing, zarr_format=zarr_format, consolidated=False
    )
    (result,) = keyreel.summarize(tmp_path / "m.zarr", tmp_path / "out").results
    assert [k.frame // 20 for k in result.keyframes] == [15]
    is_missing = np.isnan(values).any(axis=1)
    every = keyreel.summarize(tmp_path / "m.zarr", tmp_path / "out", k=400, method="uniform")
    assert list(every.keyframes.frame) == list(np.flatnonzero(~is_missing))
    found = keyreel.decompose(tmp_path / "m.zarr", 1)
    assert not found.leverage[is_missing].any()
    np.testing.assert_allclose(found.singular_value, np.linalg.norm(values[~is_missing], 2), 1e-3)


@pytest.mark.parametrize(
    ("power", "mean", "tie", "is_single"),
    [(0.5, 0, False, True), (0.7, 0.2, False, True), (0.5, 0, True, False), (3, 0, False, False)],
)
def test_a_long_matrix_takes_single_precision_only_where_that_is_as_good(
    power, mean, tie, is_single
):
    random = np.random.default_rng(3)
    values = np.arange(1, 513) ** -float(power)
    values[8] = values[7] * (1 - 1e-4) if tie else values[8]
    left, right = (np.linalg.qr(random.standard_normal((n, 512))).Q for n in (16_000, 512))
    matrix = ((left * values) @ right + mean / np.sqrt(left.size)).astype("f4")
    squares, vectors = np.linalg.eigh(matrix.astype(float).T @ matrix)
    leverage = np.square(matrix @ vectors[:, -8:] / np.sqrt(squares[-8:])).sum(axis=1)
    found = keyreel.decompose(matrix, 8)
    assert found.error.any() == is_single
    assert np.abs(found.leverage - leverage).max() < 1e-5 * leverage.max()
    assert (np.abs(found.singular_value / np.sqrt(squares[:-9:-1]) - 1) < found.error + 1e-8).all()


@pytest.mark.parametrize(("value", "tolerance"), [(0.1, 1e-8), (1e-22, 1e-3), (1e12, 1e-3)])
def test_a_long_matrix_is_within_the_tolerance_at_any_scale(value, tolerance):
    found = keyreel.decompose(np.full((16_000, 512), value, "f4"), 1, tolerance=tolerance)
    expected = float(np.float32(value)) * (16_000 * 512) ** 0.5
    assert abs(found.singular_value.item() / expected - 1) < min(tolerance, 1e-5)
