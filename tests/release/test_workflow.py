"""The scripts of the release workflow, run as they stand against a Sigstore and a registry."""

import os
import subprocess
import tempfile
from pathlib import Path

import yaml

from pinfold_runtime.host.channels.address import open_channel
from pinfold_runtime.host.home import Host
from tests.release.private_sigstore import ISSUER, WORKFLOW
from tests.support.cli import PINFOLD
from tests.support.fake_server import FakeServer, tool
from tests.support.tools import conda_prefix


def test_merges_are_released_and_a_quiet_repository_is_renewed(
    pinfold, sigstore, registry, tmp_path
):
    address = f"oci://{registry}/acme/workflow:latest"
    programs = [Path(PINFOLD).parent, conda_prefix("go-yq") / "bin", os.environ["PATH"]]
    job_env = {"ADDRESS": address, "IDENTITY": WORKFLOW, "ISSUER": ISSUER}
    job_env["PATH"] = os.pathsep.join(map(str, programs))

    def run(job):
        """What it printed to stderr if it failed, else nothing."""
        text = (pinfold.cwd / ".github/workflows/pinfold-release.yml").read_text()
        runner = tempfile.mkdtemp(dir=tmp_path)
        env = pinfold.env | job_env | {"RUNNER_TEMP": runner, "PINFOLD_HOME": f"{runner}/state"}
        for step in yaml.safe_load(text)["jobs"][job]["steps"]:
            if "run" in step and step["name"] != "Install Pinfold":
                bash = ["bash", "-e", "-c", step["run"]]
                done = subprocess.run(
                    bash, cwd=pinfold.cwd, env=env, capture_output=True, text=True
                )
                if done.returncode:
                    return done.stdout + done.stderr
        return None

    def merge(time):
        pinfold.env["GIT_COMMITTER_DATE"] = f"{time} +0000"
        pinfold.git("add", "-A")
        pinfold.git("commit", "-qm", "Merge")

    steady, changing = FakeServer(tmp_path / "steady"), FakeServer(tmp_path / "changing")
    pinfold.git("init", "-q")
    pinfold("init", "--name", "acme")
    servers = {"steady": steady.entry, "changing": changing.entry}
    pinfold.write("policies/servers.yaml", {"servers": servers})
    pinfold("pin")
    merge(1_700_000_000)
    assert (run("pins"), run("release")) == (None, None)
    channel = open_channel(Host(), address)
    released = channel.fetch()

    assert run("renew") is None
    assert channel.fetch() != released
    pinfold("trust", "add", "--policy", "acme", "--identity", WORKFLOW, "--issuer", ISSUER)
    assert pinfold.json("deploy", address)["serial"] == 1_700_000_000

    changing.set(tools=[tool("act"), tool("new")])
    pinfold("pin", "changing")
    merge(1_700_000_100)
    pinfold.write("policies/notes.txt", "A later merge does not hide the changed pin.")
    merge(1_700_000_200)
    changing.set(tools=[tool("other")])
    steady.forget()
    assert "pinfold pin changing" in run("pins")
    assert not steady.received("tools/list")
    assert "is below 1700000200" in run("renew")
