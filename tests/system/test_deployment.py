"""The recipes for systemd, Compose and Kubernetes, each through the best check at hand."""

import json
import os
import re
import shlex
import shutil
import subprocess
import urllib.error
import urllib.request

import pytest
import yaml

import servers
from helpers import BIN, ROOT, need, wait_until

CLUSTER = ROOT / "cluster"
KUBERNETES = list(yaml.safe_load_all((CLUSTER / "kubernetes.yaml").read_text()))


def test_the_systemd_units_are_valid(tmp_path):
    need(shutil.which("systemd-analyze"), "systemd-analyze")
    for name in ("keyreel.service", "keyreel.timer"):
        (tmp_path / name).write_text(
            (CLUSTER / "nightly" / name).read_text().replace("/opt/keyreel/.venv/bin", str(BIN))
        )
    done = subprocess.run(
        ["systemd-analyze", "verify", *tmp_path.iterdir()], capture_output=True, text=True
    )
    assert (done.returncode, "keyreel." in done.stderr) == (0, False), done.stderr


def test_the_compose_file_is_valid_and_publishes_no_port():
    program = shutil.which(
        "docker-compose",
        path=f"{os.environ['PATH']}:{ROOT}/.tools/bin:{ROOT}/.tools/lib/docker/cli-plugins",
    )
    need(program, "docker-compose")
    command = [
        program,
        "-f",
        CLUSTER / "docker/compose.yaml",
        "--profile",
        "nightly",
        "config",
        "--format",
        "json",
    ]
    services = json.loads(
        subprocess.check_output(
            command, env=os.environ | {"FOOTAGE": "/a", "WORK": "/b", "OWNER": "1234:99"}
        )
    )["services"]
    assert set(services) == {"scheduler", "worker", "nightly"}
    for service in services.values():
        assert service["user"] == "1234:99"
        assert "ports" not in service and [
            each.get("read_only") for each in service["volumes"]
        ] == [True, True, None]
    copied = [
        word
        for line in (CLUSTER / "docker/Dockerfile").read_text().splitlines()
        if line.startswith("COPY")
        for word in line.split()[1:-1]
    ]
    assert copied and all((ROOT / path).exists() for path in copied)


def test_the_kubernetes_commands_are_ones_that_dask_and_keyreel_accept():
    from distributed.cli.dask_worker import main as worker

    from keyreel.cli.main import run

    cluster, _, job = KUBERNETES
    pods = {
        worker: cluster["spec"]["worker"]["spec"],
        run: job["spec"]["jobTemplate"]["spec"]["template"]["spec"],
    }
    for command, pod in pods.items():
        (container,) = pod["containers"]
        arguments = shlex.split(container["command"][-1].partition("tls.sh && exec ")[2])[2:]
        assert (
            command.make_context("", arguments).params["scheduler"]
            == "tls://keyreel-scheduler:8786"
        )
        assert {each["name"] for each in container["volumeMounts"]} == {
            each["name"] for each in pod["volumes"]
        }


def test_the_kubernetes_cluster_fits_the_operators_schema():
    import jsonschema

    path = ROOT / ".tools/operator/dask_kubernetes/operator/deployment/helm"
    need(path.is_dir(), "dask-kubernetes in .tools/operator, where .ci/run puts it")
    definition = yaml.safe_load(
        (path / "dask-kubernetes-operator/crds/daskcluster.yaml").read_text()
    )
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]

    def closed(node):
        """Kubernetes drops a key that it does not know."""
        if not isinstance(node, dict):
            return node
        is_object = node.get("type") == "object" and "properties" in node
        inner = {key: closed(value) for key, value in node.items()}
        return {"additionalProperties": False} | inner if is_object else inner

    validator, spec = jsonschema.Draft4Validator(closed(schema)), KUBERNETES[0]["spec"]
    validator.validate(spec)
    assert not validator.is_valid(spec | {"worker": spec["worker"] | {"replica": 1}})


def test_the_kubernetes_pods_start_and_a_worker_is_retired_as_the_operator_does_it(tmp_path):
    need(shutil.which("openssl"), "openssl")
    subprocess.run([CLUSTER / "hosts/make-certificates.sh", tmp_path / "tls"], check=True)
    spec = KUBERNETES[0]["spec"]
    ports = {each["name"]: each["port"] for each in spec["scheduler"]["service"]["ports"]}
    here = {str(port): str(servers.free_port()) for port in ports.values()}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def start(role, more=""):
        (container,) = spec[role]["spec"]["containers"]
        command = container["command"][-1].replace("/opt/keyreel", str(CLUSTER / "hosts"))
        for old, new in {"0.0.0.0": "127.0.0.1", "keyreel-scheduler": "127.0.0.1"}.items():
            command = command.replace(old, new)
        command = re.sub(r"\b878\d\b", lambda port: here[port[0]], command)
        environment = {each["name"]: each["value"] for each in container.get("env", [])} | {
            "KEYREEL_CERTIFICATES": str(tmp_path / "tls"),
            "DASK_WORKER_NAME": "pod-1",
            "PATH": f"{BIN}:{os.environ['PATH']}",
        }
        return servers.start(["sh", "-c", command + more], tmp_path / role, environment)

    def ask(path, body=None):
        address = f"http://127.0.0.1:{here[str(ports['http-dashboard'])]}/{path}"
        with direct.open(address, body and json.dumps(body).encode(), 30) as response:
            return json.load(response)

    processes = start("scheduler"), start("worker", " --host 127.0.0.1")
    try:
        wait_until(lambda: "Register worker" in (tmp_path / "scheduler/log").read_text())
        for path in ("info/logs.html", "json/identity.json", "status"):
            with pytest.raises(urllib.error.HTTPError, match="404"):
                ask(path)
        (retired,) = ask("api/v1/retire_workers", {"n": 1}).values()
    finally:
        for process in processes:
            servers.stop(process)
    assert (retired["name"], retired["memory_limit"]) == ("pod-1", 1000 << 20)
