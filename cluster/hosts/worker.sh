#!/bin/sh
# Usage: worker.sh SCHEDULERS_ADDRESS [WORKERS]. One single-threaded worker for each core by default.
set -eu
. "$(dirname "$0")/tls.sh"
exec dask worker "tls://$1:8786" --nworkers "${2:-$(nproc)}" --nthreads 1 --protocol tls \
  --no-dashboard --dashboard-address 127.0.0.1:0
