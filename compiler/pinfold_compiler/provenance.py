"""Which commit a policy folder is. Its time is the serial, so history orders the releases."""

import os
from pathlib import Path
from typing import NamedTuple

from pinfold_compiler.folder import is_policy_file
from pinfold_compiler.git import git
from pinfold_compiler.starter import repository_root


class Commit(NamedTuple):
    id: str
    time: int


def commit_of(folder: Path) -> Commit | None:
    """HEAD, unless the folder's policy files differ from it or it is in no repository.

    Raises GitFailed rather than guess: an old commit must never get today's serial.
    """
    folder = folder.resolve()
    if (root := repository_root(folder)) is None:
        return None
    # Ignored files count: the compiler reads them too.
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored")
    changes = os.fsdecode(git(folder, "--no-optional-locks", "status", *options, "."))
    if any(_counts(root / line[3:], folder) for line in changes.split("\0")[:-1]):
        return None
    commit, time = git(folder, "log", "-1", "--no-show-signature", "--format=%H %ct").split()
    return Commit(commit.decode(), int(time))


def _counts(path: Path, folder: Path) -> bool:
    if path.is_dir() or not path.is_relative_to(folder):  # such as a changed submodule
        return True
    return is_policy_file(path.relative_to(folder).as_posix())
