#!/bin/sh
# Make a private authority, and one key and certificate for each of scheduler, worker and client.
# Whoever holds one of the three can run code on the cluster. Usage: make-certificates.sh FOLDER
set -eu
umask 077
mkdir "$1"
cd "$1"
key="-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 825"
openssl req -x509 $key -subj "/CN=Keyreel cluster" -keyout ca.key -out ca.pem \
  -addext "keyUsage=critical,keyCertSign" 2>/dev/null
for role in scheduler worker client; do
  openssl req -x509 $key -subj "/CN=$role" -CA ca.pem -CAkey ca.key -keyout "$role.key" -out "$role.crt" \
    -addext "basicConstraints=critical,CA:FALSE" 2>/dev/null
  cat "$role.key" "$role.crt" > "$role.pem"
  rm "$role.key" "$role.crt"
done
rm ca.key # nothing more can be signed; to add or revoke, make a new set
