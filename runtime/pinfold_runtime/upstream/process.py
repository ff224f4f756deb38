"""Starting a local server so that neither it nor its children outlive the enforcer."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import sys
from typing import Any

from pinfold_runtime.core.policy import Launch
from pinfold_runtime.upstream.transport import UpstreamError

_INHERITED = (
    *("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "USER", "LANG", "LC_ALL"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"),
    # Without these, `npx` and `uvx` would fetch a public package in place of a private one.
    *("NPM_CONFIG_REGISTRY", "npm_config_registry", "NPM_CONFIG_USERCONFIG", "PIP_INDEX_URL"),
    *("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_NATIVE_TLS", "UV_CONFIG_FILE"),
    *("XDG_CONFIG_HOME", "XDG_CACHE_HOME"),
    *("APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROGRAMFILES"),
    *("PROCESSOR_ARCHITECTURE", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "USERNAME", "USERPROFILE"),
)
# Leads the server's process group, and ends it once our end of its pipe closes, however we die.
_WATCHDOG = "trap '' TERM HUP INT; read _; kill -TERM 0; sleep 1; kill -KILL 0"
_GRACE_SECONDS = 1.0
_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_CLEAR_ALL = 47, 4


class ServerProcess:
    def __init__(self, launch: Launch, run_as: str | None) -> None:
        _keep_capabilities_from_children()
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        options = _as_account(run_as, env) if run_as else {}
        env |= launch.env
        command = launch.command or ""
        # On Windows this finds `npx.cmd` for `npx`.
        program = shutil.which(command, path=env.get("PATH")) if command else None
        if program is None and not os.path.dirname(command):
            raise UpstreamError(
                f'the program "{command}" was not found', "install it, or give its full path"
            )
        argv = [command if os.path.dirname(command) else program or command, *launch.args]
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._job: Any = None
        pipe = subprocess.PIPE
        try:
            options |= self._start_watchdog(options)
            self.popen = subprocess.Popen(
                argv, 0, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=launch.cwd, **options
            )
        except (OSError, ValueError) as error:
            self._kill_group()
            account = f' as "{run_as}"' if run_as else ""
            raise UpstreamError(
                f'cannot start "{command}"{account}: {error}', "check `command`, `cwd` and `run_as`"
            ) from None
        self._join_job()

    async def stop(self) -> None:
        """Call this after closing the server's input, which asks it to leave."""
        import psutil

        # Those that left the process group can be found only while their parents live.
        family = []
        with contextlib.suppress(psutil.Error):
            if self.popen.poll() is None:
                family = psutil.Process(self.popen.pid).children(recursive=True)
        try:
            if not await self.exits_within(_GRACE_SECONDS):
                with contextlib.suppress(OSError):
                    self.popen.terminate()
                await self.exits_within(_GRACE_SECONDS)
        finally:
            for member in family:
                with contextlib.suppress(psutil.Error):
                    member.kill()
            self._kill_group()
        await self.exits_within(_GRACE_SECONDS)

    async def exits_within(self, seconds: float) -> bool:
        for _ in range(int(seconds / 0.01)):
            if self.popen.poll() is not None:
                return True
            await asyncio.sleep(0.01)
        return False

    def _start_watchdog(self, account: dict[str, Any]) -> dict[str, Any]:
        if os.name != "posix":
            return {}
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
            process_group=0,
            **account,
        )
        return {"process_group": self._watchdog.pid}

    def _join_job(self) -> None:
        """Windows ends a job's processes when the last handle to the job closes."""
        if sys.platform == "win32":
            import win32job

            self._job = win32job.CreateJobObject(None, "")
            kind = win32job.JobObjectExtendedLimitInformation
            limits = win32job.QueryInformationJobObject(self._job, kind)
            flags = win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
            limits["BasicLimitInformation"]["LimitFlags"] = flags
            win32job.SetInformationJobObject(self._job, kind, limits)
            win32job.AssignProcessToJobObject(self._job, self.popen._handle)

    def _kill_group(self) -> None:
        if self._job is not None:
            self._job.Close()
        if (watchdog := self._watchdog) and watchdog.stdin:
            self._watchdog = None
            # Under another account this may not be allowed; the watchdog then does it.
            with contextlib.suppress(OSError):
                os.killpg(watchdog.pid, 9)
                watchdog.wait()
            watchdog.stdin.close()


def _keep_capabilities_from_children() -> None:
    """A child would inherit the capability that `run_as` needs, and with it could become root."""
    if sys.platform != "linux":
        return
    with contextlib.suppress(OSError), open("/proc/thread-self/status", "rb") as status:
        if b"CapAmb:\t0000000000000000" in status.read():
            return
    import ctypes

    # Some sandboxes have no ambient set, and refuse the call with nothing to clear.
    ctypes.CDLL(None).prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)


def _as_account(name: str, env: dict[str, str]) -> dict[str, Any]:
    if os.name != "posix":
        raise UpstreamError("`run_as` needs Linux or macOS", "remove it for this host's servers")
    import pwd

    try:
        account = pwd.getpwnam(name)
    except KeyError:
        raise UpstreamError(f'there is no account "{name}"', "create it on this host") from None
    if account.pw_uid == os.geteuid():
        return {}
    env.update(HOME=account.pw_dir, USER=name, LOGNAME=name)
    groups = os.getgrouplist(name, account.pw_gid)
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups}
