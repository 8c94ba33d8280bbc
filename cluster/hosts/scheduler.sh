#!/bin/sh
# Usage: scheduler.sh THIS_HOSTS_ADDRESS. Its web pages have no login, so they stay on loopback.
set -eu
. "$(dirname "$0")/tls.sh"
exec dask scheduler --host "$1" --port 8786 --protocol tls --dashboard-address 127.0.0.1:8787
