"""The files that `pinfold init` writes into a repository."""

import json
import re
from importlib import metadata, resources
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from pinfold_compiler.folder import is_yaml_file, read_folder
from pinfold_compiler.git import git_answer
from pinfold_compiler.model import NAME_PATTERN
from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.host.atomic import write_atomically

Ci = Literal["github", "gitlab", "none"]

_CI_FILES: dict[Ci, dict[str, str]] = {
    "github": {
        ".github/workflows/pinfold-check.yml": "github-check.yml",
        ".github/workflows/pinfold-drift.yml": "github-drift.yml",
        ".github/workflows/pinfold-release.yml": "github-release.yml",
        ".github/CODEOWNERS": "codeowners.txt",
    },
    "gitlab": {".gitlab/pinfold.yml": "gitlab-ci.yml", ".gitlab/CODEOWNERS": "codeowners.txt"},
    "none": {},
}
# Only one of these counts, so a new one could hide the one in use.
_CODEOWNERS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS")
_PRE_COMMIT = ".pre-commit-config.yaml"
_GITIGNORE = ".gitignore"
_CHECKOUT = "actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2"
# These go into shell commands and YAML unquoted.
_PLAIN_PATH = re.compile(r"\w[\w./-]*")
_PLAIN_SOURCE = re.compile(r"[\w./][\w.:/@+%=#&?~-]*[\w/]")
_GIT_SOURCE = re.compile(r"git\+(\w+://[^/]*/[^@#]+)@([^@#]+)")


class StarterFile(Struct, frozen=True):
    path: str  # from the repository's root
    status: Literal["written", "kept"]
    to_add: str = ""  # what a kept file lacks


def policy_files(name: str) -> dict[str, bytes]:
    """A policy with three audiences that grants nothing, by path within the policy folder."""
    if not re.fullmatch(NAME_PATTERN, name):
        help = "use letters, digits, dots, hyphens and underscores"
        raise UsageError(f'"{name}" cannot be the name of a policy', help)
    values = {"name": json.dumps(name)}
    return {file: _template(file, values).encode() for file in ("pinfold.yaml", "audiences.yaml")}


def repository_root(start: Path) -> Path | None:
    return next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), None)


def start_repository(
    root: Path, policies: PurePosixPath, name: str | None, ci: Ci, source: str | None
) -> list[StarterFile]:
    """Adds what is missing and overwrites nothing. `source` is a pip requirement for Pinfold."""
    if not _PLAIN_PATH.fullmatch(str(policies)):
        help = "use a folder below the repository's root, with no spaces in its path"
        raise UsageError(f'"{policies}" cannot be the policy folder', help)
    if source is not None and not _PLAIN_SOURCE.fullmatch(source):
        help = "write it like git+https://git.example/pinfold.git@COMMIT"
        raise UsageError(f'"{source}" is not an address to install from', help)
    values = _values(root, str(policies), ci, source)
    texts = {path: _template(template, values) for path, template in _CI_FILES[ci].items()}
    texts[_PRE_COMMIT] = _pre_commit_config(str(policies), source)
    texts[_GITIGNORE] = _template("gitignore.txt", values)
    policy = policy_files(
        name or re.sub(r"[^A-Za-z0-9]+", "-", root.name).strip("-")[:60] or "main"
    )
    if not ((root / policies).is_dir() and any(map(is_yaml_file, read_folder(root / policies)))):
        texts = {str(policies / file): data.decode() for file, data in policy.items()} | texts
    return [_place(root, path, text) for path, text in texts.items()]


def installed_source() -> str | None:
    """Where this copy came from, if a runner can install it from there too."""
    origin = json.loads(metadata.distribution("pinfold").read_text("direct_url.json") or "{}")
    url = origin.get("url", "")
    if urlsplit(url).scheme not in ("https", "ssh"):
        return None
    return f"git+{url}@{origin['vcs_info']['commit_id']}" if "vcs_info" in origin else str(url)


def _place(root: Path, path: str, text: str) -> StarterFile:
    places = _CODEOWNERS if path in _CODEOWNERS else (path,)
    existing = next((place for place in places if (root / place).exists()), None)
    if existing is None:
        write_atomically(root / path, text.encode())
        return StarterFile(path, "written")
    is_shared = path in (*_CODEOWNERS, _PRE_COMMIT, _GITIGNORE) and (root / existing).is_file()
    if is_shared and b"pinfold" not in (root / existing).read_bytes():
        return StarterFile(existing, "kept", text.removeprefix("repos:\n"))
    return StarterFile(existing, "kept")


def _values(root: Path, policies: str, ci: Ci, source: str | None) -> dict[str, str]:
    remote = git_answer(root, "symbolic-ref", "--short", "refs/remotes/origin/HEAD")
    local = git_answer(root, "symbolic-ref", "--short", "HEAD")
    branch = remote.removeprefix("origin/") if remote else "master" if local == "master" else "main"
    install = _template("github-install.yml", {"source": source or "${{ vars.PINFOLD_SOURCE }}"})
    return {
        "policies": policies,
        "branch": json.dumps(branch),
        "ci": ci,
        "source": source or '""',
        "checkout": _CHECKOUT,
        "install": install.strip(),
    }


def _pre_commit_config(policies: str, source: str | None) -> str:
    values = {"policies": policies}
    if source and (found := _GIT_SOURCE.fullmatch(source)):
        values |= {"url": found[1], "rev": json.dumps(found[2])}
        return _template("pre-commit-remote.yaml", values)
    return _template("pre-commit-local.yaml", values)


def _template(name: str, values: dict[str, str]) -> str:
    text = resources.files(__name__).joinpath(name).read_text(encoding="utf-8")
    return re.sub(r"@@(\w+)@@", lambda found: values[found[1]], text)
