"""The commands and variables of examples/fleet, with loopback addresses and scratch paths."""

import contextlib
import json
import os
import re
import shlex
import subprocess

import yaml
from cache_server.processes import ROOT, S3_ACCOUNT, Process, SeaweedFS, Valkey, free_port
from fleet_releases import ranker
from harness import run_stoker

EXAMPLES = ROOT / "examples/fleet"


def pod(name):
    manifest = next(yaml.safe_load_all((EXAMPLES / "kubernetes" / name).read_text()))
    return manifest["spec"]["template"]["spec"]


def variables(container):
    return {each["name"]: each["value"] for each in container["env"] if "value" in each}


class Daemon(Process):
    def is_up(self):
        return re.search("listening on|reporting as", self.log.read_text()) is not None


def test_the_examples_make_a_rollout(tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    for name, role in (("token", "agent"), ("ci", "write,deploy")):
        made = run_stoker("token", name, "--tokens", tmp_path / "tokens", "--role", role)
        (tmp_path / name).write_text(made.stdout)
    (tmp_path / "redis-password").write_text("secret")
    ci = os.environ | {"STOKER_CACHE_URL": url, "STOKER_TOKEN_FILE": str(tmp_path / "ci")}

    with contextlib.ExitStack() as running:
        valkey = running.enter_context(Valkey(tmp_path / "valkey", password="secret"))
        s3 = running.enter_context(SeaweedFS(tmp_path / "s3"))
        places = {
            "0.0.0.0:7878": f"127.0.0.1:{port}",
            "http://stoker:7878": url,
            "https://cache.example:7878": url,
            "redis://redis:6379": valkey.url,
            "s3://my-bucket": s3.url,
            "/usr/local/bin/": "",
            "/etc/stoker": tmp_path,
            "/var/tmp/stoker": tmp_path / "uploads",
            "/var/lib/stoker": tmp_path / "store",
            "$(NODE_NAME)": "pod",
            "%d": tmp_path,
            "%S": tmp_path / "state",
        }

        def here(text):
            return re.sub("|".join(map(re.escape, places)), lambda m: str(places[m[0]]), text)

        def start(name, command, environment):
            environment = {key: here(value) for key, value in environment.items()}
            running.enter_context(Daemon(tmp_path / name, list(map(here, command)), **environment))

        start("server", pod("server.yaml")["containers"][0]["command"], S3_ACCOUNT)
        (agent,) = pod("agent.yaml")["containers"]
        start("pod", [*agent["command"], "--device=sim"], variables(agent))
        unit = (EXAMPLES / "stoker-agent.service").read_text()
        command = shlex.split(re.findall("^ExecStart=(.*)", unit, re.MULTILINE)[0])
        settings = dict(re.findall("^Environment=(.*?)=(.*)", unit, re.MULTILINE))
        start("unit", [*command, "--device=sim", "--name=unit"], settings)

        digest = places["${DIGEST}"] = ranker().push(url, "search:build-1", env=ci)
        steps = yaml.safe_load((EXAMPLES / "deploy.yml").read_text())["jobs"]["deploy"]["steps"]
        (gate,) = (step["run"] for step in steps if step.get("name") == "Prewarm")
        runner = ci | {"TAG": "build-1", "RUNNER_TEMP": str(tmp_path)}
        subprocess.run(["bash", "-ec", gate], env=runner, check=True)
        verdict = json.loads((tmp_path / "gate.json").read_text())
        assert (verdict["ready"], verdict["digest"]) == (2, digest)

    # With the server gone.
    def run_in(container, *words):
        environment = {key: here(value) for key, value in variables(container).items()}
        return run_stoker(*map(here, words), env=os.environ | environment).stdout

    replica = pod("replicas.yaml")
    (init,), (service,) = replica["initContainers"], replica["containers"]
    assert run_in(init, *init["command"][1:], "--device=sim").startswith("verified")
    model = variables(service)["MODEL"].replace("encoder", "ranker")
    assert "sm_90" in run_in(service, "inspect", model)
