"""Run a workflow on Slurm: python cluster/slurm.py WORKFLOW.toml [WORKERS [WALLTIME_MINUTES]]

It needs the `cluster` extra, and the same installation and paths on every node. A worker hands
over its results and leaves before its walltime, and a new job takes its place.
"""

import sys

from dask_jobqueue import SLURMCluster
from distributed import Client

import keyreel


def slurm_cluster(walltime_minutes: int) -> SLURMCluster:
    return SLURMCluster(
        cores=1,  # one worker a job: Dask does not replace a job that held several
        memory="1500MB",
        walltime=str(walltime_minutes),
        security=True,  # throw-away TLS certificates, for this run alone
        protocol="tls",
        shared_temp_directory=".",
        scheduler_options={"dashboard_address": "127.0.0.1:0"},
        worker_extra_args=[
            *("--lifetime", f"{0.7 * walltime_minutes:g}m"),
            *("--lifetime-stagger", f"{0.15 * walltime_minutes:g}m"),
            *("--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
        ],
    )


def main(workflow: str, workers: str = "32", walltime_minutes: str = "240") -> int:
    with slurm_cluster(int(walltime_minutes)) as cluster, Client(cluster):
        cluster.adapt(minimum=int(workers), maximum=int(workers))
        results = keyreel.run(workflow, progress=True)
    print(results.page)
    return 1 if results.problems or results.notices else 0


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except keyreel.KeyreelError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
