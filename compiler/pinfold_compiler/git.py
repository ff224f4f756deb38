"""Asking git, without ever reaching a remote."""

import os
import subprocess
from pathlib import Path

from pinfold_compiler.folder import is_policy_file
from pinfold_runtime.core.errors import PinfoldError, UsageError

_PLAIN_FILE_MODES = (b"100644", b"100755")
_SUBMODULE_MODE = b"160000"
# A hook gets these relative to the repository's root, so in the policy folder they would mislead.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


class GitFailed(PinfoldError):
    """Git is missing, or refused. The message has its own words."""


def git(folder: Path, *arguments: str, input: bytes = b"") -> bytes:
    env = {name: value for name, value in os.environ.items() if name not in _LOCATING}
    env["GIT_NO_LAZY_FETCH"] = "1"
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=env, input=input, capture_output=True
        )
    except OSError as error:
        raise GitFailed(f"cannot run git: {error.strerror}", "install git") from None
    if done.returncode:
        raise GitFailed(f"git: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def git_answer(folder: Path, *arguments: str) -> str | None:
    """One line, or None if git has no answer."""
    try:
        return os.fsdecode(git(folder, *arguments)).rstrip("\r\n") or None
    except GitFailed:
        return None


def files_at(folder: Path, base: str) -> dict[str, bytes]:
    """The policy folder's files at a ref, or with `REF...` where HEAD branched from it."""
    commit = _commit(folder, base)
    if commit is None:
        return {}
    blobs = {}
    files: dict[str, bytes] = {}
    for entry in git(folder, "ls-tree", "-r", "-z", commit).split(b"\0")[:-1]:
        facts, name = entry.split(b"\t", 1)
        mode, _, blob = facts.split()
        if mode == _SUBMODULE_MODE:
            files |= _submodule_files(folder, os.fsdecode(name), blob.decode())
        elif mode in _PLAIN_FILE_MODES and is_policy_file(os.fsdecode(name)):
            blobs[os.fsdecode(name)] = blob
    batch = git(folder, "cat-file", "--batch", input=b"".join(b + b"\n" for b in blobs.values()))
    position = 0
    for path in blobs:
        start = batch.index(b"\n", position) + 1
        size = batch[position:start].split()[-1]
        if not size.isdigit():
            help = f"fetch it with `git diff {commit} -- {folder}`"
            raise PinfoldError(f"this partial clone lacks {path} as of {base}", help)
        files[path] = batch[start : start + int(size)]
        position = start + int(size) + 1
    return dict(sorted(files.items()))


def _submodule_files(folder: Path, name: str, commit: str) -> dict[str, bytes]:
    if not (folder / name / ".git").exists():
        message = f"cannot compare the submodule {folder / name}, which is not checked out"
        raise PinfoldError(message, "run `git submodule update --init`")
    files = {f"{name}/{path}": data for path, data in files_at(folder / name, commit).items()}
    return {path: data for path, data in files.items() if is_policy_file(path)}


def _commit(folder: Path, base: str) -> str | None:
    """None for the HEAD of a repository with no commits."""
    try:
        is_shallow = git(folder, "rev-parse", "--is-shallow-repository").strip() == b"true"
    except GitFailed as error:
        help = error.help or "the diff is against a commit: run `git init` and commit the policy"
        raise UsageError(f"cannot read the history of {folder}: {error.message}", help) from None
    ref = base.removesuffix("...")
    commit = git_answer(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    if commit is None and ref == "HEAD":
        return None
    if commit is None:
        where = "this shallow clone" if is_shallow else "this repository"
        raise UsageError(f'{where} has no commit "{ref}"', _fetch_help(ref, is_shallow))
    if ref != base and (commit := git_answer(folder, "merge-base", commit, "HEAD")) is None:
        help = "fetch it with `git fetch --unshallow`" if is_shallow else f"compare with {ref}"
        raise UsageError(f'no history that HEAD shares with "{ref}" is here', help)
    return commit


def _fetch_help(ref: str, is_shallow: bool) -> str:
    if ".." in ref:
        return f"give no range, as the other side is the work tree: {ref.partition('..')[0]}..."
    if not is_shallow:
        return "name a branch, tag or commit; `git fetch` brings those of the remote"
    name = ref.removeprefix("origin/")
    if "^" in ref or "~" in ref:
        command = "git fetch --unshallow"
    elif len(ref) >= 40 and ref.isalnum():
        command = f"git fetch --depth 1 origin {ref}"
    else:
        place = f"refs/remotes/{ref}" if name != ref else name
        command = f"git fetch --depth 1 origin {name}:{place}"
    return f"fetch it with `{command}`, or give actions/checkout `fetch-depth: 0`"
