"""Run a workflow on Slurm: python cluster/slurm.py WORKFLOW.toml [JOBS]

It needs the `cluster` extra, and the same installation and paths on every node.
"""

import sys

from dask_jobqueue import SLURMCluster
from distributed import Client

import keyreel


def slurm_cluster() -> SLURMCluster:
    return SLURMCluster(
        cores=16,
        processes=16,  # one single-threaded worker for each core
        memory="24GB",
        walltime="04:00:00",
        security=True,  # throw-away TLS certificates, for this run alone
        protocol="tls",
        shared_temp_directory=".",
        scheduler_options={"dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )


if __name__ == "__main__":
    with slurm_cluster() as cluster, Client(cluster) as client:
        cluster.scale(jobs=int(sys.argv[2]) if len(sys.argv) > 2 else 2)
        client.wait_for_workers(1)
        results = keyreel.run(sys.argv[1], progress=True)
    print(results.page)
    sys.exit(1 if results.problems or results.notices else 0)
