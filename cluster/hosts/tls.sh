# Source this on every host: Dask then refuses any connection without mutual TLS.
# Each host needs ca.pem and its own role's file in KEYREEL_CERTIFICATES.
: "${KEYREEL_CERTIFICATES:=/etc/keyreel}"
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE="$KEYREEL_CERTIFICATES/ca.pem"
export DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT="$KEYREEL_CERTIFICATES/scheduler.pem"
export DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT="$KEYREEL_CERTIFICATES/worker.pem"
export DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT="$KEYREEL_CERTIFICATES/client.pem"
