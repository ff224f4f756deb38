"""Finding the policy folder, and reading the files that count."""

import os
from collections.abc import Iterator
from pathlib import Path

from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.host.home import Host

MAX_FILE_BYTES = 256 << 20


def personal_folder() -> Path:
    """Among the host's state, which the gate keeps agents away from. Its parent is the git root."""
    return Host().home / "personal" / "policies"


def find_policy_folder(option: Path | None) -> Path:
    """The one given, else the nearest `policies/` in this repository, else the personal one."""
    if option is not None:
        if not option.is_dir():
            raise UsageError(f"{option} is not a folder", "give --policies the policy folder")
        return option
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / "policies").is_dir():
            return folder / "policies"
        if (folder / ".git").exists():
            break
    if personal_folder().is_dir():
        return personal_folder()
    raise UsageError(
        "there is no policies/ folder here or above",
        "start one with `pinfold init` or `pinfold adopt`, or name one with --policies",
    )


def shown_path(folder: Path) -> str:
    """The folder as findings name it: relative where it is near, so that terminals link to it."""
    absolute, here = Path(os.path.abspath(folder)), Path.cwd()
    if absolute.is_relative_to(here) or here.is_relative_to(absolute.parent):
        return Path(os.path.relpath(absolute)).as_posix()
    return absolute.as_posix()


def is_yaml_file(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml")) and not _is_hidden(name)


def is_pin_file(name: str) -> bool:
    return name.rpartition("/")[0] == "pins" and name.endswith(".json") and not _is_hidden(name)


def is_policy_file(name: str) -> bool:
    """Whether the compiler reads the file at this POSIX path, relative to the policy folder."""
    return is_yaml_file(name) or is_pin_file(name)


def _is_hidden(name: str) -> bool:
    return "/." in f"/{name}"


def read_folder(folder: Path) -> dict[str, bytes]:
    try:
        return dict(sorted(_read_tree(folder, "")))
    except OSError as error:
        raise PinfoldError(
            f"cannot read {error.filename}: {error.strerror}", "check the path and its permissions"
        ) from None


def _read_tree(folder: Path, prefix: str) -> Iterator[tuple[str, bytes]]:
    for path in folder.iterdir():
        name = prefix + path.name
        if _is_hidden(name) or not (path.is_dir() or is_policy_file(name)):
            continue
        if path.is_symlink():
            raise PinfoldError(
                f"{path} is a link, so a review would not show what it holds",
                "put the file or folder itself there",
            )
        if path.is_dir():
            yield from _read_tree(path, f"{name}/")
        elif path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
            yield name, path.read_bytes()
        else:
            raise PinfoldError(
                f"{path} is not a plain file of at most {MAX_FILE_BYTES >> 20} MiB",
                "move it out of the policy folder",
            )
