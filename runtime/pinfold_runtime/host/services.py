"""Running `sync` or `serve` in the background, under this account's service manager."""

import os
import plistlib
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol
from xml.sax.saxutils import escape

from msgspec import Struct

from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.host.atomic import write_atomically
from pinfold_runtime.host.home import Host, account_name

# A service manager passes on none of the shell's environment.
_CARRIED = (
    *("PATH", "PINFOLD_DATABASE_URL", "PINFOLD_KEY_FILE", "PINFOLD_HOST_NAME"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"),
)
_RESTART_SECONDS = 5


class Job(Struct, frozen=True):
    arguments: Sequence[str]  # of `pinfold`
    env: dict[str, str]
    folder: str

    @property
    def command(self) -> list[str]:
        # -P: a package in the working folder must not stand in for Pinfold.
        return [sys.executable, "-P", "-m", "pinfold", *self.arguments]


class Service(Protocol):
    path: Path  # of its definition
    log: str  # where its output goes

    def render(self, job: Job) -> bytes: ...

    def register(self) -> None: ...

    def start(self) -> None:
        """Start or restart it, now and at each login."""

    def stop(self) -> None:
        """Stop it, until the next `start`."""

    def unregister(self) -> None: ...


def job_for(host: Host, arguments: Sequence[str]) -> Job:
    env = {name: os.environ[name] for name in _CARRIED if name in os.environ}
    env["PINFOLD_HOME"] = str(host.home)
    values = [*arguments, *env.values()]
    if not all(value.isprintable() for value in values):
        raise UsageError("an argument or variable holds a control character", "remove it")
    # The current folder may be gone tomorrow, so it is used only if a path depends on it.
    paths = [path for value in values for path in {value, value.partition("=")[2]}]
    relative = (path for path in paths if not os.path.isabs(path))
    needs_here = any(os.path.exists(path) or path.startswith(("./", "../")) for path in relative)
    return Job(arguments, env, os.getcwd() if needs_here else str(Path.home()))


def service_named(host: Host, name: str, platform: str = sys.platform) -> Service:
    if platform == "darwin":
        return Launchd(host, name)
    return TaskScheduler(host, name) if platform == "win32" else Systemd(name)


def install(service: Service, job: Job) -> None:
    """If the service manager refuses, the earlier definition stays, or none."""
    earlier = service.path.read_bytes() if os.path.isfile(service.path) else None
    write_atomically(service.path, service.render(job), private=True)
    try:
        service.register()
    except PinfoldError:
        if earlier is None:
            service.path.unlink()
        else:
            write_atomically(service.path, earlier, private=True)
        raise


def uninstall(service: Service) -> None:
    service.stop()
    service.path.unlink()
    service.unregister()


class Systemd:
    def __init__(self, name: str) -> None:
        self._unit = f"pinfold-{name}.service"
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        self.path = config / "systemd" / "user" / self._unit
        self.log = f"journalctl --user -u {self._unit}"

    def render(self, job: Job) -> bytes:
        command = " ".join(self._quoted(word).replace("$", "$$") for word in job.command)
        variables = (self._quoted(f"{name}={value}") for name, value in job.env.items())
        lines = [
            *("[Unit]", f"Description=Pinfold {job.arguments[0]}", "StartLimitIntervalSec=0", ""),
            *("[Service]", f"ExecStart={command}"),
            *(f"Environment={variable}" for variable in variables),
            f"WorkingDirectory={job.folder.replace('%', '%%')}/",
            *("Restart=always", f"RestartSec={_RESTART_SECONDS}", ""),
            *("[Install]", "WantedBy=default.target", ""),
        ]
        return "\n".join(lines).encode()

    def register(self) -> None:
        self._systemctl("daemon-reload")

    unregister = register

    def start(self) -> None:
        self._systemctl("enable", self._unit)
        self._systemctl("restart", self._unit)

    def stop(self) -> None:
        self._systemctl("disable", "--now", self._unit)

    def _systemctl(self, *arguments: str) -> None:
        help = "this needs a systemd user session; for a server, use the units in deploy/systemd"
        _ask(["systemctl", "--user", *arguments], help)

    @staticmethod
    def _quoted(word: str) -> str:
        return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


class Launchd:
    def __init__(self, host: Host, name: str) -> None:
        self._label = f"pinfold.{name}"
        self._domain = f"gui/{os.getuid()}"
        self.path = Path.home() / "Library" / "LaunchAgents" / f"{self._label}.plist"
        self.log = str(host.folder("logs") / f"{name}.log")

    def render(self, job: Job) -> bytes:
        return plistlib.dumps(
            {
                "Label": self._label,
                "ProgramArguments": job.command,
                "EnvironmentVariables": job.env,
                "WorkingDirectory": job.folder,
                "KeepAlive": True,
                "ThrottleInterval": _RESTART_SECONDS,
                "StandardOutPath": self.log,
                "StandardErrorPath": self.log,
            }
        )

    def register(self) -> None:
        """launchd reads the file when the service starts."""

    unregister = register

    def start(self) -> None:
        self.stop()
        self._launchctl("enable", f"{self._domain}/{self._label}")
        self._launchctl("bootstrap", self._domain, str(self.path))

    def stop(self) -> None:
        self._launchctl("disable", f"{self._domain}/{self._label}")
        if self._label in self._launchctl("list").split():
            self._launchctl("bootout", f"{self._domain}/{self._label}")

    def _launchctl(self, *arguments: str) -> str:
        return _ask(["launchctl", *arguments], "run this in a desktop session")


class TaskScheduler:
    """A task has no environment or log of its own, so it runs a script that sets them."""

    def __init__(self, host: Host, name: str) -> None:
        self._task = f"Pinfold {name}"
        self.path = host.folder("services") / f"{name}.pyw"
        self.log = str(host.folder("logs") / f"{name}.log")

    def render(self, job: Job) -> bytes:
        lines = [
            "import os, runpy, sys",
            f"os.environ.update({job.env!r})",
            f"os.chdir({job.folder!r})",
            f"sys.stdout = sys.stderr = open({self.log!r}, 'a', 1, 'utf-8')",
            f"sys.argv[1:] = {list(job.arguments)!r}",
            "runpy.run_module('pinfold', run_name='__main__')\n",
        ]
        return "\n".join(lines).encode()

    def register(self) -> None:
        python = Path(sys.executable).with_name("pythonw.exe")
        definition = self.path.with_suffix(".xml")
        task = f"""<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
          <Triggers><LogonTrigger><UserId>{escape(account_name())}</UserId></LogonTrigger></Triggers>
          <Settings>
            <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
            <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
            <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
            <RestartOnFailure><Interval>PT1M</Interval><Count>255</Count></RestartOnFailure>
          </Settings>
          <Actions><Exec>
            <Command>{escape(str(python))}</Command><Arguments>"{escape(str(self.path))}"</Arguments>
          </Exec></Actions>
        </Task>"""
        write_atomically(definition, task.encode("utf-16"))
        self._schtasks("/Create", "/XML", str(definition), "/F")

    def start(self) -> None:
        self._schtasks("/Change", "/ENABLE")
        self._schtasks("/End")
        self._schtasks("/Run")

    def stop(self) -> None:
        self._schtasks("/End")
        self._schtasks("/Change", "/DISABLE")

    def unregister(self) -> None:
        self._schtasks("/Delete", "/F")

    def _schtasks(self, action: str, *arguments: str) -> None:
        _ask(["schtasks", action, "/TN", self._task, *arguments], "see the Task Scheduler")


def _ask(command: list[str], help: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise PinfoldError(f"cannot run {command[0]}: {error.strerror}", help) from None
    if done.returncode:
        raise PinfoldError(f"`{' '.join(command)}` failed: {done.stderr.strip()}", help)
    return done.stdout
