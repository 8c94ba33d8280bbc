"""The out-of-core SVD beside Dask's and scikit-learn's, and the paper's method on wide matrices."""

import os
import time
from pathlib import Path

import dask.array
import numpy as np
import xarray as xr
import zarr
from distributed import Client, LocalCluster
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

import keyreel
import material
from keyreel.linalg.band import middle_band
from measuring import KEYREEL, called, fresh, in_turn, main, show, show_race, timed, watching

_RANK = 100
# The estimate is cautious: with this, the true error is below svd_compressed's, as the table shows.
_TOLERANCE = 0.2


def cluster(memory_limit: str = "auto") -> LocalCluster:
    """Two workers, as a user would start them, on loopback."""
    loopback = {"dashboard_address": "127.0.0.1:0"}
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs=loopback,
    )


def _spilled(client: Client) -> int:
    time.sleep(1)
    metrics = client.run(lambda dask_worker: dict(dask_worker.data.cumulative_metrics))
    return sum(each.get(("disk-write", "bytes"), 0) for each in metrics.values())


def _folder_of_matrices(count: int, shape: tuple[int, int]) -> Path:
    def make(folder: Path) -> None:
        random, scale = np.random.default_rng(0), np.arange(1, shape[1] + 1, dtype="f4") ** -0.5
        for number in range(count):
            values = random.standard_normal(shape, "f4") * scale
            xr.Dataset({"features": (("frame", "feature"), values)}).to_zarr(
                folder / f"{number:04d}.zarr",
                mode="w",
                consolidated=False,
                encoding={"features": {"chunks": (2000, shape[1])}},
            )

    return material.once(f"matrices-{count}x{shape[0]}x{shape[1]}", make)


def corpus(repeats: int) -> None:
    """Rank 8, with every row's leverage."""
    folder, leverages = _folder_of_matrices(50, (2000, 768)), {}
    opened = [xr.open_zarr(each, consolidated=False).features for each in sorted(folder.iterdir())]
    whole = xr.concat(opened, "frame")

    def plainly() -> np.ndarray:
        squares, vectors = np.linalg.eigh((whole.data.T @ whole.data).compute())
        left = whole.data @ (vectors[:, -8:] / np.sqrt(squares[-8:]))
        return (left**2).sum(axis=1).compute()

    cases = {
        "Keyreel, the concatenation": lambda: keyreel.decompose(whole, 8).leverage.values,
        "Keyreel, the folder": lambda: keyreel.decompose(folder, 8).leverage.values,
        "A.T @ A and eigh in Dask": plainly,
    }
    with cluster() as local, Client(local):
        runs = {n: lambda n=n: called(lambda: leverages.update({n: cases[n]()})) for n in cases}
        show_race("50 Zarr matrices of 2,000 x 768", in_turn(runs, repeats))
    left = np.linalg.svd(whole.values.astype(float), full_matrices=False)[0][:, :8]
    truth = (left**2).sum(axis=1)
    for name, each in leverages.items():
        error = np.abs(each * (8 / each.sum(dtype=float)) - truth).max() / truth.max()
        print(f"{name}: leverage within {error:.1e} of NumPy's largest")


def ten_million_rows(repeats: int) -> None:
    folder = _folder_of_matrices(1000, (10_000, 256))
    with cluster("1GB") as local, Client(local) as client:
        workers = list(client.run(os.getpid).values())
        paths = [f"{each}/features" for each in folder.iterdir()]
        reading = called(
            lambda: client.gather(client.map(lambda p: len(zarr.open_array(p)[:]), paths))
        )
        with watching(*workers, children=False) as watch:
            rows = len(keyreel.decompose(folder, 8).leverage)
        row = [
            rows,
            watch.seconds,
            reading.seconds,
            round(max(watch.each_mb.values())),
            _spilled(client),
        ]
    show(
        "1,000 matrices of 10,000 x 256, two workers of 1 GB",
        ["rows", "seconds", "reading alone", "worker MB", "bytes spilled"],
        [row],
    )


def decompose(repeats: int) -> None:
    path, values = str(material.power_law_matrix(20_000)), {}

    def ours(name: str, **options: object) -> None:
        values[name] = keyreel.decompose(
            path, _RANK, **{"tolerance": _TOLERANCE} | options
        ).singular_value.values

    def dasks() -> None:
        factors = dask.array.linalg.svd_compressed(
            dask.array.from_zarr(path), _RANK, n_power_iter=2, iterator="QR", compute=True, seed=0
        )
        values["Dask svd_compressed"] = dask.compute(*factors)[1]

    def sklearns() -> None:
        with threadpool_limits(2):
            values["load, then scikit-learn"] = randomized_svd(
                zarr.open_array(path)[:],
                _RANK,
                n_iter=2,
                power_iteration_normalizer="QR",
                random_state=0,
            )[1]

    with cluster() as local, Client(local):
        runs = {
            "Keyreel, same cluster": lambda: ours("Keyreel, same cluster"),
            "Keyreel, its own cluster": lambda: ours("Keyreel, its own cluster", workers=2),
            "Dask svd_compressed": dasks,
            "load, then scikit-learn": sklearns,
            "Keyreel, tolerance 0.09": lambda: ours("Keyreel, tolerance 0.09", tolerance=0.09),
            "Keyreel, default tolerance": lambda: ours(
                "Keyreel, default tolerance", tolerance=1e-3
            ),
        }
        found = in_turn({name: lambda run=run: called(run) for name, run in runs.items()}, repeats)
    errors = {
        name: np.abs(each / material.spectrum(20_000)[:_RANK] - 1).max()
        for name, each in values.items()
    }
    rows = [
        [
            name,
            each.seconds,
            *(each.seconds / found[ours].seconds for ours in list(runs)[:2]),
            errors.get(name),
        ]
        for name, each in found.items()
    ]
    show(
        "Rank 100 of 20,000 x 17,568",
        ["", "seconds", "times ours, same", "times ours, own", "worst relative error"],
        rows,
    )


def salient_svd(repeats: int) -> None:
    path = material.power_law_matrix(27_000)
    found = in_turn(
        {
            "": lambda: timed(
                [*KEYREEL, "summarize", path, "-o", "out", "-k", 12, "--method", "salient-svd"]
            )
        },
        repeats,
    )[""]
    show(
        "salient-svd on 27,000 x 17,568, whole process",
        ["seconds", "ms a frame"],
        [[found.seconds, found.seconds / 27]],
    )


def seven_gigabytes(repeats: int) -> None:
    path = material.power_law_matrix(100_000)
    with cluster("1GB") as local, Client(local) as client:
        workers = list(client.run(os.getpid).values())
        with watching(os.getpid(), *workers, children=False) as watch:
            (result,) = keyreel.summarize(path, fresh("large"), k=12, method="salient-svd").results
        spilled = _spilled(client)
        assert result.status == "ok" and set(workers) == set(client.run(os.getpid).values()), (
            result.message
        )
    row = [
        watch.seconds,
        round(watch.each_mb[os.getpid()]),
        round(max(watch.each_mb[pid] for pid in workers)),
        spilled,
    ]
    row += [result.summary.spectrum.band, middle_band(material.spectrum(100_000), material.WIDTH)]
    show(
        "salient-svd on 100,000 x 17,568, two workers of 1 GB",
        ["seconds", "client MB", "worker MB", "bytes spilled", "band", "true band"],
        [row],
    )


if __name__ == "__main__":
    main([corpus, ten_million_rows, decompose, salient_svd, seven_gigabytes])
