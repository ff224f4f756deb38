"""The shell steps of the CI files, run against real git and a stand-in for GitHub's `gh`."""

import subprocess

import pytest
import yaml

from tests.review.example import commit, grant, write_policy
from tests.review.test_init import run
from tests.support.fake_server import FakeServer, tool

# Logs each call, with the body that it would send, and answers queries with $GH_ANSWER.
GH = """#!/bin/bash
echo "gh $*" >> "$RUNNER_TEMP/gh.log"
for word in "$@"; do
  case "$word" in *.md) cat "${word#body=@}" >> "$RUNNER_TEMP/gh.log";; esac
done
case "$*" in *--jq*) echo "$GH_ANSWER";; esac
"""


class Runner:
    def __init__(self, pinfold, temp):
        self.pinfold, self.temp = pinfold, temp
        temp.mkdir()
        (temp / "gh").write_text(GH)
        (temp / "gh").chmod(0o755)

    def script(self, text, **env):
        log = self.temp / "gh.log"
        log.write_text("")
        done = run(
            self.pinfold,
            *("bash", "-e", "-c", f'PATH="$RUNNER_TEMP:$PATH"\n{text}'),
            RUNNER_TEMP=str(self.temp),
            GITHUB_STEP_SUMMARY=str(self.temp / "summary"),
            GITHUB_REPOSITORY="acme/policies",
            **env,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return log.read_text()

    def github(self, workflow, job, **env):
        text = (self.pinfold.cwd / f".github/workflows/pinfold-{workflow}.yml").read_text()
        steps = yaml.safe_load(text)["jobs"][job]["steps"]
        scripts = [s["run"] for s in steps if "run" in s and s["name"] != "Install Pinfold"]
        return "".join(self.script(script, **env) for script in scripts)

    def gitlab(self, job, **env):
        jobs = yaml.safe_load((self.pinfold.cwd / ".gitlab/pinfold.yml").read_text())
        self.script("\n".join(jobs[job]["script"]), **env)


@pytest.fixture
def runner(pinfold, tmp_path):
    return Runner(pinfold, tmp_path / "runner")


@pytest.fixture
def origin(pinfold, tmp_path):
    origin = tmp_path / "origin.git"
    subprocess.run(["git", "init", "-q", "--bare", origin], check=True)
    pinfold.git("-C", origin, "config", "receive.advertisePushOptions", "true")
    pinfold.git("init", "-q", "-b", "main")
    pinfold.git("remote", "add", "origin", origin.as_uri())
    return origin


def pinned_server(pinfold, tmp_path, ci):
    server = FakeServer(tmp_path / "server")
    pinfold("init", "--ci", ci)
    pinfold.write("policies/servers.yaml", {"servers": {"s": server.entry}})
    pinfold("pin")
    commit(pinfold)
    return server


def test_a_widening_pull_request_passes_and_gets_one_comment(pinfold, runner):
    write_policy(pinfold)
    pinfold("init")
    commit(pinfold)
    commit(pinfold)
    assert "body=" not in runner.github("check", "check", NUMBER="7")
    write_policy(pinfold, {"grants.new": grant("team", "write")})
    commit(pinfold)
    log = runner.github("check", "check", NUMBER="7", GH_ANSWER="42")
    assert "--method PATCH repos/acme/policies/issues/comments/42" in log
    assert "deny → allow" in log and "deny → allow" in (runner.temp / "summary").read_text()


def test_drift_opens_a_pull_request_and_keeps_peoples_commits(pinfold, runner, origin, tmp_path):
    server = pinned_server(pinfold, tmp_path, "github")
    base = pinfold.git("rev-parse", "HEAD").strip()

    def scheduled_run(**env):
        pinfold.git("reset", "-q", "--hard", base)
        runner.github("drift", "pin")
        runner.script('cp -R policies/pins "$RUNNER_TEMP"; git checkout -q .')
        return runner.github("drift", "propose", BRANCH="pinfold/drift", **env)

    assert scheduled_run() == ""
    server.set(tools=[tool("act", path="string")])
    log = scheduled_run()
    assert "gh pr create" in log and 'new argument "path"' in log

    pinfold.write("note.txt", "reviewed")
    commit(pinfold)
    pinfold.git("push", "-q", "origin", "HEAD:pinfold/drift")
    server.set(tools=[tool("act", url="string")])
    assert "gh pr edit 5" in scheduled_run(GH_ANSWER="5")
    assert pinfold.git("-C", origin, "show", "pinfold/drift:note.txt") == "reviewed"
    assert '"url"' in pinfold.git("-C", origin, "show", "pinfold/drift:policies/pins/s.json")


def test_the_gitlab_jobs(pinfold, runner, origin, tmp_path):
    server = pinned_server(pinfold, tmp_path, "gitlab")
    base = pinfold.git("rev-parse", "HEAD").strip()
    pinfold.git("push", "-q", "origin", "main")
    server.set(tools=[tool("act", path="string")])
    runner.gitlab("pinfold-pin")
    pinfold.git("checkout", "-q", ".")
    remote = "https://pinfold:token@gitlab.example/acme.git"
    pinfold.git("config", f"url.{origin.as_uri()}.insteadOf", remote)
    runner.gitlab(
        "pinfold-propose",
        PINFOLD_PUSH_TOKEN="token",
        CI_SERVER_FQDN="gitlab.example",
        CI_PROJECT_PATH="acme",
        GIT_ALLOW_PROTOCOL="file",
    )
    assert "pinfold/drift-" in pinfold.git("-C", origin, "branch")
    runner.gitlab("pinfold-check", CI_MERGE_REQUEST_DIFF_BASE_SHA=base)
    assert 'new argument "path"' in (pinfold.cwd / "access-changes.txt").read_text()
