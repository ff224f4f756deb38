import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from pinfold_compiler.compile import compile_folder
from tests.review.example import commit, write_policy
from tests.support.cli import PINFOLD
from tests.support.tools import ROOT, conda_prefix, python_program

SCRIPTS = Path(PINFOLD).parent
SOURCE = "git+https://git.example/pinfold.git@" + "0" * 40


def run(pinfold, *command, **env):
    path = os.pathsep.join([str(SCRIPTS), pinfold.env["PATH"]])
    env = pinfold.env | {"PATH": path} | env
    return subprocess.run(command, cwd=pinfold.cwd, env=env, capture_output=True, text=True)


def test_the_starter_policy_is_clean_and_grants_nothing(pinfold):
    assert "git init" in pinfold("init", "--name", "1.0").stdout
    pinfold("lint", "--strict")
    pinfold("test")
    compilation = compile_folder(pinfold.cwd / "policies")
    assert (compilation.policy.name, compilation.policy.grants) == ("1.0", {})
    modes = {name: entry.default_mode for name, entry in compilation.source.audiences.items()}
    assert modes == {"personal": "allow", "team": "approve", "public": None}


def test_nothing_is_overwritten_or_hidden(pinfold):
    write_policy(pinfold)
    pinfold.write("CODEOWNERS", "* @owners\n")
    pinfold.write(".pre-commit-config.yaml", "repos: []\n")
    commit(pinfold)
    output = pinfold("init").stdout
    assert "Add to CODEOWNERS" in output and "id: pinfold-lint" in output
    changes = pinfold.git("status", "--porcelain", "-uall").splitlines()
    assert changes and all(
        line.startswith(("?? .github/workflows/", "?? .gitignore")) for line in changes
    )
    assert {file["status"] for file in pinfold.json("init")} == {"kept"}


@pytest.mark.parametrize(
    "option", [("--name", "a b"), ("--policies", "my policies"), ("--source", "x; echo")]
)
def test_bad_options_write_nothing(pinfold, option):
    pinfold("init", *option, exits=2)
    assert not any(pinfold.cwd.iterdir())


@pytest.mark.parametrize("options", [(), ("--source", SOURCE, "--policies", "infra/mcp")])
def test_the_workflows_pass_actionlint_and_zizmor(pinfold, options):
    pinfold.git("init", "-q")
    pinfold("init", *options)
    programs = conda_prefix("actionlint", "shellcheck") / "bin"
    for command in (
        [programs / "actionlint", "-shellcheck", programs / "shellcheck"],
        [SCRIPTS / "zizmor", "--offline", "--persona", "pedantic", ".github/workflows"],
    ):
        done = run(pinfold, *command)
        assert done.returncode == 0, done.stdout + done.stderr
    check = (pinfold.cwd / ".github/workflows/pinfold-check.yml").read_text()
    assert "secrets." not in check and "pinfold pin" not in check and "--fail-on" not in check


def test_the_gitlab_jobs_fit_gitlabs_schema(pinfold):
    pinfold("init", "--ci", "gitlab")
    assert not (pinfold.cwd / ".github").exists()
    checker = python_program("check-jsonschema", "check-jsonschema")
    done = run(pinfold, checker, "--builtin-schema", "gitlab-ci", ".gitlab/pinfold.yml")
    assert done.returncode == 0, done.stdout


def test_real_pre_commit_runs_the_hooks_from_another_repository(pinfold, tmp_path):
    hooks = tmp_path / "hooks"
    shutil.copytree(ROOT, hooks, ignore=shutil.ignore_patterns(".*", "__pycache__", "*venv"))
    shutil.copy(ROOT / ".pre-commit-hooks.yaml", hooks)
    for step in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "hooks"]):
        pinfold.git("-C", hooks, *step)
    revision = pinfold.git("-C", hooks, "rev-parse", "HEAD").strip()
    expectation = {"as": "team", "server": "fs", "tool": "read", "args": {"path": "/a"}}
    tested = {"tests.reads": expectation | {"expect": "allow"}}
    write_policy(pinfold, tested)
    pinfold("init", "--source", f"git+{hooks.as_uri()}@{revision}")
    commit(pinfold)

    def pre_commit():
        pinfold.git("add", "-A")
        return run(
            pinfold,
            *(sys.executable, "-m", "pre_commit", "run"),
            HOME=os.path.expanduser("~"),  # for pip's settings
            PRE_COMMIT_HOME=str(tmp_path / "pre-commit"),
            PYTHONPATH=sysconfig.get_path("purelib"),  # saves installing the dependencies again
            PATH=os.pathsep.join(p for p in os.get_exec_path() if Path(p) != SCRIPTS),
        )

    clean = pre_commit()
    assert clean.returncode == 0 and clean.stdout.count("Passed") == 2, clean.stdout
    write_policy(pinfold, tested | {"grants.reads.mode": "approve"})
    failing = pre_commit()
    assert failing.returncode == 1 and "hook id: pinfold-test" in failing.stdout
    assert "hook id: pinfold-lint" not in failing.stdout
    write_policy(pinfold, tested)
    (pinfold.cwd / "policies/pins/fs.json").unlink()
    assert "missing-pin" in pre_commit().stdout


def test_the_local_hooks_stop_a_bad_commit(pinfold):
    pinfold.git("init", "-q")
    pinfold("init", "--ci", "none")
    assert run(pinfold, SCRIPTS / "pre-commit", "install").returncode == 0
    pinfold.git("add", "-A")
    assert run(pinfold, "git", "commit", "-m", "good").returncode == 0
    pinfold.write("policies/audiences.yaml", "audiences: {team: {default_mode: alow}}")
    refused = run(pinfold, "git", "commit", "-am", "bad")
    assert refused.returncode == 1 and "policies/audiences.yaml:1:" in refused.stderr
