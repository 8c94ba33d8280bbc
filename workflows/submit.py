"""Submit a workflow to a running cluster: python submit.py SCHEDULER_ADDRESS WORKFLOW.toml"""

import sys

from distributed import Client

import keyreel

# Keyreel uses the client that is open. TLS settings come from Dask's own configuration.
with Client(sys.argv[1]):
    results = keyreel.run(sys.argv[2])

print(results.videos[["video", "status", "keyframes"]])
print(results.page)
