"""`service` and the files in deploy/. No service manager runs here: a script stands in for it."""

import os
import plistlib
import shlex
import shutil
import subprocess
import sys
import zipfile
from xml.etree import ElementTree

import pytest
import typer
import yaml

from pinfold.app import app
from pinfold_runtime.host import services
from pinfold_runtime.host.activation import load_active
from tests.release.bundles import signed
from tests.support.cli import PINFOLD
from tests.support.tools import ROOT, UV, python_program

DEPLOY = ROOT / "deploy"


@pytest.fixture
def asked(pinfold, tmp_path, monkeypatch):
    """Gives the lines that the stand-ins were called with."""
    log = tmp_path / "asked.log"
    for name in ("systemctl", "launchctl", "schtasks"):
        script = pinfold.write(f"bin/{name}", f'#!/bin/sh\necho "$@" >> {log}\necho pinfold.sync\n')
        script.chmod(0o755)
    pinfold.env["PATH"] = f"{pinfold.cwd / 'bin'}{os.pathsep}{os.environ['PATH']}"
    monkeypatch.setenv("PATH", pinfold.env["PATH"])
    return lambda: log.read_text().splitlines()


def complaints_of_systemd(unit):
    command = ["systemd-analyze", "verify", "--recursive-errors=no", unit]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode or [line for line in done.stderr.splitlines() if unit.name in line]


def check_arguments(arguments):
    """Raises unless `pinfold` would take them."""
    command, arguments, name = typer.main.get_command(app), list(arguments), "pinfold"
    while hasattr(command, "get_command"):
        command = command.get_command(None, name := arguments.pop(0))
    command.make_context(name, arguments)


def test_a_systemd_service_is_installed_started_stopped_and_removed(pinfold, asked):
    assert "not installed" in pinfold("service", "start", "sync", exits=1).stderr
    assert "--evry" in pinfold("service", "install", "sync", "x", "--evry", "1m", exits=2).stderr
    pinfold("service", "install", "sync", 'https://policy.example/a%20"b"?c=$d', "--every", "1m")
    unit = pinfold.user_home / ".config/systemd/user/pinfold-sync.service"
    assert r'"https://policy.example/a%%20\"b\"?c=$$d" "--every" "1m"' in unit.read_text()
    assert f'Environment="PINFOLD_HOME={pinfold.state}"' in unit.read_text()
    assert not complaints_of_systemd(unit)
    for action in ("start", "stop", "uninstall"):
        pinfold("service", action, "sync")
    actions = ["daemon-reload", "enable", "restart", "disable", "disable", "daemon-reload"]
    assert [line.split()[:2] for line in asked()] == [["--user", action] for action in actions]
    assert not unit.exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("sync /srv/policy --every soon", "not a duration"),
        ("sync /srv/policy --once", "leave out --once"),
        ("sync /srv/policy --trust typo.json", "cannot read the trust file"),
        ("sync https://ci:hunter2@policy.invalid/", "password in an address"),
        ("serve --listen 0.0.0.0:8787", "--behind-proxy"),
        ("serve --tls-cert typo.pem --tls-key typo.key", "typo.pem"),
    ],
)
def test_a_service_that_could_never_run_is_not_installed(pinfold, asked, arguments, cause):
    assert cause in pinfold("service", "install", *arguments.split(), exits=None).stderr
    assert not list(pinfold.user_home.rglob("*.service"))


def test_an_install_that_the_service_manager_refuses_changes_nothing(pinfold, asked):
    pinfold("service", "install", "sync", "./not-there-yet")
    (unit,) = pinfold.user_home.rglob("*.service")
    before = unit.read_text()
    assert f"WorkingDirectory={pinfold.cwd}/" in before
    pinfold.write("bin/systemctl", "#!/bin/sh\nexit 1\n")
    pinfold("service", "install", "sync", "/srv/policy", exits=1)
    pinfold("service", "install", "serve", exits=1)
    assert [each.read_text() for each in unit.parent.iterdir()] == [before]


def test_a_launchd_service_runs_the_command_with_its_relative_paths(
    pinfold, host, asked, monkeypatch
):
    (pinfold.cwd / "acme.pinfold").write_bytes(signed())
    monkeypatch.chdir(pinfold.cwd)
    service = services.service_named(host, "sync", "darwin")
    services.install(service, services.job_for(host, ["sync", "acme.pinfold", "--once"]))
    service.start()
    assert [line.split()[0] for line in asked()][-3:] == ["bootout", "enable", "bootstrap"]
    plist = plistlib.loads(service.path.read_bytes())
    env = {"HOME": str(pinfold.user_home), **plist["EnvironmentVariables"]}
    subprocess.run(plist["ProgramArguments"], cwd=plist["WorkingDirectory"], env=env, check=True)
    assert load_active(host).serial == 100


def test_a_windows_task_runs_the_command_and_keeps_a_log(pinfold, host, asked):
    (file := pinfold.cwd / "it's <here>.pinfold").write_bytes(signed())
    service = services.service_named(host, "sync", "win32")
    services.install(service, services.job_for(host, ["sync", str(file), "--once"]))
    assert asked()[0].startswith("/Create /TN Pinfold sync /XML")
    script = ElementTree.parse(service.path.with_suffix(".xml")).findtext(".//{*}Arguments")
    subprocess.run([sys.executable, script.strip('"')], env={}, check=True)
    assert "Activated" in (host.home / "logs" / "sync.log").read_text()


@pytest.mark.parametrize("name", ["sync", "serve"])
def test_the_systemd_units_pass_its_check(tmp_path, name):
    text = (DEPLOY / "systemd" / f"pinfold-{name}.service").read_text()
    unit = tmp_path / f"pinfold-{name}.service"
    unit.write_text(text.replace("/opt/pinfold/bin/pinfold", PINFOLD))
    assert not complaints_of_systemd(unit)
    variable = f"{name.upper()}_ARGUMENTS"
    value = (DEPLOY / "systemd" / "pinfold.env").read_text().split(f"{variable}=")[1].split("\n")[0]
    start = text.split("ExecStart=")[1].split("\n")[0].replace(f"${variable}", value)
    check_arguments(shlex.split(start)[1:])
    unit.write_text(unit.read_text().replace("ProtectHome", "ProtectHouse"))
    assert complaints_of_systemd(unit)


def test_the_launchd_file_and_the_manifests_call_pinfold_rightly():
    plist = plistlib.loads((DEPLOY / "launchd" / "pinfold.sync.plist").read_bytes())
    check_arguments(plist["ProgramArguments"][1:])
    manifests = DEPLOY / "kubernetes" / "pinfold.yaml"
    pod = list(yaml.safe_load_all(manifests.read_text()))[-1]["spec"]["template"]["spec"]
    for container in pod["containers"]:
        check_arguments(container["args"])
    validate = python_program("kubernetes-validate", "kubernetes-validate==1.37.0")
    subprocess.run([validate, "--strict", manifests], check=True)


def test_what_the_dockerfile_copies_is_enough_to_build_pinfold(tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    for line in (DEPLOY / "Dockerfile").read_text().splitlines():
        if line.startswith("COPY") and "--from" not in line:
            for name in line.split()[1:-1]:
                copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
                copy(ROOT / name, source / name)
    subprocess.run([*UV, "build", "-q", "--wheel", "-o", tmp_path], cwd=source, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert "pinfold/commands/serve.py" in zipfile.ZipFile(wheel).namelist()
