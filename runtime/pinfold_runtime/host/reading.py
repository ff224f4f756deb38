"""Reading a file that a user names, up to a limit."""

from pathlib import Path

from pinfold_runtime.core.errors import PinfoldError


def read_bounded(path: Path, limit: int, what: str) -> bytes:
    """`what` names the file in an error, as in "the bundle". Pipes can be read too."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise PinfoldError(
            f"cannot read {what} {path}: {error.strerror}", "check the path and its permissions"
        ) from None
    if len(data) > limit:
        raise PinfoldError(f"{what} {path} is larger than {limit:,} bytes", "check the path")
    return data


def read_small_text(path: Path, what: str) -> str:
    try:
        return read_bounded(path, 1 << 20, what).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise PinfoldError(f"{what} {path} is not UTF-8 text", "save it as UTF-8") from None
