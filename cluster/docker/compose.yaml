# One machine, with no port published and TLS between the containers.
#   cluster/hosts/make-certificates.sh cluster/docker/certificates
#   export FOOTAGE=/srv/footage WORK=/srv/keyreel    # WORK holds nightly.toml
#   export OWNER=$(id -u):$(id -g)                   # of WORK and of the certificates
#   docker compose -f cluster/docker/compose.yaml run --rm nightly
x-keyreel: &keyreel
  image: keyreel
  pull_policy: build
  build: {context: ../.., dockerfile: cluster/docker/Dockerfile}
  init: true
  user: ${OWNER:?give the uid:gid that owns the certificates}
  environment: {HOME: /tmp, USER: keyreel}
  working_dir: /tmp
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - ./certificates:/etc/keyreel:ro
    - ${FOOTAGE:?name the folder of videos}:/footage:ro
    - ${WORK:?name the folder with nightly.toml}:/work

services:
  scheduler:
    <<: *keyreel
    command: [/opt/keyreel/scheduler.sh, scheduler]
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('scheduler', 8786))"]
      interval: 5s
    restart: unless-stopped
  worker:
    <<: *keyreel
    command: [/opt/keyreel/worker.sh, scheduler]
    depends_on: {scheduler: {condition: service_healthy}}
    restart: unless-stopped
  nightly:
    <<: *keyreel
    profiles: [nightly]
    command: [sh, -c, ". /opt/keyreel/tls.sh && exec keyreel run /work/nightly.toml --scheduler tls://scheduler:8786"]
    depends_on: [worker]
