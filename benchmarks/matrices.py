"""The out-of-core SVD beside Dask's and scikit-learn's, and the paper's method on wide matrices."""

import os
import time

import dask.array
import numpy as np
import zarr
from distributed import Client, LocalCluster
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

import keyreel
import material
from keyreel.linalg.band import middle_band
from measuring import KEYREEL, called, fresh, in_turn, main, show, timed, watching

_RANK = 100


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


def decompose(repeats: int) -> None:
    path, values = str(material.power_law_matrix(20_000)), {}

    def ours(name: str, **options: object) -> None:
        values[name] = keyreel.decompose(path, _RANK, **options).singular_value.values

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

    def multiplications() -> None:
        with threadpool_limits(2):
            for _ in range(2 * 10):
                (block @ directions).T @ block

    block = np.ones((2000, material.WIDTH), np.float32)
    directions = np.ones((material.WIDTH, 160), np.float32)
    with cluster() as local, Client(local):
        runs = {
            "Keyreel, same cluster": lambda: ours("Keyreel, same cluster"),
            "Keyreel, its own cluster": lambda: ours("Keyreel, its own cluster", workers=2),
            "Dask svd_compressed": dasks,
            "load, then scikit-learn": sklearns,
            "our multiplications alone": multiplications,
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
        time.sleep(1)
        spilled = sum(
            client.run(
                lambda dask_worker: sum(
                    v
                    for k, v in dask_worker.data.cumulative_metrics.items()
                    if k == ("disk-write", "bytes")
                )
            ).values()
        )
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
    main([decompose, salient_svd, seven_gigabytes])
