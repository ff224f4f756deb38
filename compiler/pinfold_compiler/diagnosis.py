"""Why something does not work on this host, and how to mend it."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from pinfold_compiler.clients.adoption import read_entries
from pinfold_compiler.clients.files import ClientEntry
from pinfold_compiler.clients.known import existing_files
from pinfold_compiler.clients.wiring import option_in, pinfold_arguments
from pinfold_compiler.compile import compile_folder
from pinfold_compiler.findings import suggest
from pinfold_compiler.health import check_servers, granted_servers
from pinfold_runtime.core.callers import caller_named
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.core.policy import Policy, encode_policy
from pinfold_runtime.core.values import sha256
from pinfold_runtime.host.activation import Active, load_active
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.status import Status, host_status
from pinfold_runtime.report.words import counted

Level = Literal["ok", "note", "problem"]


class Check(Struct, frozen=True):
    area: Literal["bundle", "policy", "server", "client"]
    subject: str
    level: Level
    message: str
    help: str = ""


class Examination(Struct, frozen=True):
    folder: Path | None  # the policy folder, if there is one
    servers: tuple[str, ...]  # none: all
    caller: str | None
    timeout: float | None  # None starts no server


def examine(host: Host, wanted: Examination) -> list[Check]:
    status = host_status(host)
    active = load_active(host) if status.enforcing else None
    checks = list(_bundle_checks(status))
    draft = None
    if wanted.folder:
        draft, found = _policy_checks(wanted.folder, status)
        checks += found
    # With no bundle in force, the folder still tells whether the servers could work.
    if policy := active.policy if active else draft:
        checks += _server_checks(host, policy, draft, wanted)
    entries, unreadable = read_entries(existing_files(Path.cwd()))
    checks += [Check("client", "file", "problem", e.message, e.help) for e in unreadable]
    for entry in entries:
        names = {entry.name.lower(), option_in(pinfold_arguments(entry.raw) or [], "--server")}
        if not entry.is_off and (not wanted.servers or names & {*wanted.servers}):
            checks.append(_entry_check(entry, active, status))
    return checks


def _bundle_checks(status: Status) -> Iterator[Check]:
    name = status.bundle.policy if status.bundle else "none"
    if status.problem:
        yield Check("bundle", name, "problem", status.problem, status.help or "")
    elif status.bundle:
        yield Check("bundle", name, "ok", f"serial {status.bundle.serial} is in force")
    for warning in status.warnings:
        yield Check("bundle", name, "note", warning)
    if status.last_error:
        message = f"the last attempt to get a bundle failed: {status.last_error.message}"
        yield Check("bundle", name, "note", message, "`pinfold status` has the details")


def _policy_checks(folder: Path, status: Status) -> tuple[Policy | None, list[Check]]:
    compilation = compile_folder(folder)
    subject, policy = compilation.source.shown_as, compilation.policy
    if policy is None:
        message = f"it has {counted(len(compilation.findings), 'error')}"
        return compilation.draft, [
            Check("policy", subject, "problem", message, "run `pinfold lint`")
        ]
    if status.bundle and status.bundle.digest != sha256(encode_policy(policy)):
        is_own = status.trust and status.trust["own"]
        help = "run `pinfold apply`" if is_own else "its changes take effect with a release"
        return policy, [
            Check("policy", subject, "note", "this host does not enforce it as it is", help)
        ]
    return policy, []


def _server_checks(
    host: Host, policy: Policy, draft: Policy | None, wanted: Examination
) -> Iterator[Check]:
    for name in wanted.servers:
        if name not in policy.servers and draft and name in draft.servers:
            message = "it is in the policy folder, but not in the active bundle"
            yield Check("server", name, "problem", message, "run `pinfold apply`, or release it")
        elif name not in policy.servers:
            help = suggest(name, policy.servers, "add it with `pinfold server add`")
            raise UsageError(f'there is no server "{name}"', help)
    caller = caller_named(policy, wanted.caller) if wanted.caller else None
    names = [name for name in wanted.servers or sorted(policy.servers) if name in policy.servers]
    granted = granted_servers(policy, caller)
    for name, health in check_servers(host, policy, names, wanted.timeout, caller).items():
        tools = counted(len(policy.servers[name].classes), "tool")
        if health.is_fault:
            yield Check("server", name, "problem", f"{health.state}: {health.message}", health.help)
        elif health.state == "disabled":
            yield Check("server", name, "note", "it is disabled", health.help)
        elif name not in granted:
            help = f"run `pinfold grant {name} --to {wanted.caller or 'NAME'}`"
            message = f"nothing on it is granted to {wanted.caller or 'anyone'}"
            yield Check("server", name, "note", message, help)
        else:
            state = "as pinned" if health.state == "ok" else "not started"
            yield Check("server", name, "ok", f"{tools}, {state}")


def _entry_check(entry: ClientEntry, active: Active | None, status: Status) -> Check:
    subject = f"{entry.client.title}: {entry.name}"
    is_managed = bool(status.trust and not status.trust["own"])
    if (arguments := pinfold_arguments(entry.raw)) is None:
        help = "remove it, or have it added" if is_managed else "run `pinfold adopt`"
        return Check("client", subject, "problem", f"it bypasses Pinfold, in {entry.path}", help)
    command = str(entry.raw.get("command"))
    try:
        if entry.raw.get("args") and "${" not in command and not shutil.which(command):
            help = "correct `command` there; Pinfold has moved, or is not installed"
            raise PinfoldError(f'the program "{command}" was not found', help)
        if active and arguments[0] == "run" and not option_in(arguments, "--bundle"):
            _check_arguments(arguments, active)
    except PinfoldError as error:
        return Check("client", subject, "problem", f"{error.message}, in {entry.path}", error.help)
    return Check("client", subject, "ok", "it goes through Pinfold")


def _check_arguments(arguments: list[str], active: Active) -> None:
    name, server = option_in(arguments, "--as"), (option_in(arguments, "--server") or "").lower()
    caller = caller_named(active.policy, name) if name else None
    if name and active.callers is not None and name not in active.callers:
        help = f"it accepts {', '.join(sorted(active.callers))}"
        raise PinfoldError(f'this host does not accept --as "{name}"', help)
    if server and server not in active.policy.servers:
        help = suggest(server, active.policy.servers, "add it with `pinfold server add`")
        raise PinfoldError(f'the active bundle has no server "{server}"', help)
    if server and caller and server not in granted_servers(active.policy, caller):
        help = f"run `pinfold grant {server} --to {name}`, and apply or release that"
        raise PinfoldError(f'"{name}" is granted nothing on {server}', help)
