"""Turning an agent's request into a commit on a new branch. The work tree is left as it is."""

import json
import os
import re
import tempfile
from pathlib import Path

from msgspec import Struct

from pinfold_compiler.compile import servers_in
from pinfold_compiler.diff import PolicyDiff, diff_policies
from pinfold_compiler.edit import granting
from pinfold_compiler.edit.policy_edit import PolicyEdit
from pinfold_compiler.edit.selection import Selection, known_caller
from pinfold_compiler.git import files_at, git, git_answer
from pinfold_compiler.model import GrantMode
from pinfold_compiler.pin_file import pin_name, render_pin
from pinfold_compiler.pinning import Pinner
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.folders import FILES
from pinfold_runtime.core.urls import url_host
from pinfold_runtime.core.values import visible
from pinfold_runtime.host.access_requests import AccessRequest


class Answer(Struct, frozen=True, kw_only=True):
    """How the person who accepts a request wants it met."""

    to: str | None = None  # None is the caller that asked
    base: str = "HEAD"
    branch: str | None = None
    mode: GrantMode | None = None  # None is the audience's `default_mode`, or else `approve`
    expires: str | None = None
    pin: bool = True  # whether a new server may be contacted


class Proposal(Struct, frozen=True):
    branch: str
    commit: str
    files: list[str]
    diff: PolicyDiff
    notes: list[str]


def propose(folder: Path, request: AccessRequest, answer: Answer) -> Proposal:
    branch = _free_branch(folder, answer.branch or f"pinfold/request-{request.id}")
    if not (before := files_at(folder, answer.base)):
        raise PinfoldError(f"{answer.base} has no policy in {folder}", "commit the policy first")
    with tempfile.TemporaryDirectory() as nowhere:
        edit = PolicyEdit(Path(nowhere, folder.resolve().name), starter=before)
        notes = _meet(edit, request, answer)
        after = edit.check()
    changed = {name: data for name, data in after.source.files.items() if before.get(name) != data}
    diff = diff_policies(edit.before.draft, after.draft)
    if not changed or not (diff or notes):
        help = f"deploy it, and run `pinfold requests dismiss {request.id}`"
        raise PinfoldError(f"{answer.base} already grants that", help)
    # The agent's own words stay out of the message, where a forge would act on some.
    title = f"Grant {answer.to or request.caller} {request.subject}"
    message = f"{title}\n\nThis meets access request {request.id}.\n"
    commit = _commit(folder, answer.base, branch, changed, message)
    return Proposal(branch, commit, sorted(changed), diff, notes)


def _meet(edit: PolicyEdit, request: AccessRequest, answer: Answer) -> list[str]:
    caller = known_caller(edit.before, answer.to or request.caller)
    server, notes = _server_at(edit, request, answer.pin) if request.url else (request.server, [])
    if server == FILES and not edit.has("servers", FILES):
        help = f"add paths under `folders`, and run `pinfold requests dismiss {request.id}`"
        raise PinfoldError("access to files is given by folder, which a request cannot name", help)
    terms = granting.Terms(
        mode=answer.mode or granting.default_mode(edit.before.source, caller) or "approve",
        expires=answer.expires,
        reason=f"In the words of {request.caller}: {visible(' '.join(request.reason.split()))}",
    )
    tools = (request.tool,) if request.tool else ()
    if notes:
        granting.add_grant(edit, Selection(server, tools or ("*",)), caller.name, terms)
        return notes
    selection = Selection(server, tools)
    # By name, so that a tool which the server gains later is not granted unseen.
    rule = granting.grant(edit, selection, caller.name, terms, snapshot=True)
    return granting.overruled(edit.compile(), selection, caller.name, rule)


def _server_at(edit: PolicyEdit, request: AccessRequest, pin: bool) -> tuple[str, list[str]]:
    """Its name, and notes if it could not be pinned, in which case it is added switched off."""
    for name, entry in edit.before.source.servers.items():
        if entry.url == request.url:
            return name, []
    name = request.server or re.sub(r"[^a-z0-9]+", "-", url_host(request.url)).strip("-")[:64]
    if edit.has("servers", name):
        raise PinfoldError(f'another server is named "{name}"', "give a new name with --server")
    edit.add("servers", name, {"url": request.url})
    why = "it was not contacted"
    if pin:
        setup = servers_in(edit.files(), "policies")[name]
        (result,) = Pinner(edit.folder, write=False, timeout=30).pin({name: setup})
        if result.pin:
            edit.put_file(pin_name(name), render_pin(result.pin))
            return name, []
        why = result.advice[0].message
    edit.entry("servers", name)["enabled"] = False
    return name, [
        f"{name} is added switched off and with no pin: {why}. On the branch, give it its "
        f"`headers` or `oauth`, then run `pinfold server enable {name}` and `pinfold pin {name}`"
    ]


def _free_branch(folder: Path, branch: str) -> str:
    if git_answer(folder, "check-ref-format", "--normalize", f"refs/heads/{branch}") is None:
        raise PinfoldError(f'"{branch}" cannot be the name of a branch', "choose another")
    if git_answer(folder, "rev-parse", "--verify", "--quiet", f"refs/heads/{branch}"):
        raise PinfoldError(f"the branch {branch} exists", "name a new one with --branch")
    return branch


def _commit(folder: Path, base: str, branch: str, files: dict[str, bytes], message: str) -> str:
    def data(content: bytes) -> bytes:
        return b"data %d\n%b\n" % (len(content), content)

    parent = git(folder, "rev-parse", "--verify", "--end-of-options", f"{base}^{{commit}}")
    prefix = git_answer(folder, "rev-parse", "--show-prefix") or ""
    stream = [
        b"commit refs/heads/%b\n" % os.fsencode(branch),
        b"author " + git(folder, "var", "GIT_AUTHOR_IDENT"),
        b"committer " + git(folder, "var", "GIT_COMMITTER_IDENT"),
        data(message.encode()),
        b"from " + parent,
    ]
    for name, content in files.items():
        path = os.fsencode(json.dumps(prefix + name, ensure_ascii=False))
        stream += [b"M 100644 inline %b\n" % path, data(content)]
    git(folder, "fast-import", "--quiet", input=b"".join(stream))
    return git(folder, "rev-parse", f"refs/heads/{branch}").decode().strip()
