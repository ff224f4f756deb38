"""Names for tools and prompts when several servers are offered as one."""

import hashlib
import re
from collections.abc import Collection, Mapping

MAX_POOLED_CHARS = 46

_ILLEGAL = re.compile(r"[^A-Za-z0-9_-]")
_DIGEST_CHARS = 8


def pooled_names(offered: Mapping[str, Collection[str]]) -> dict[str, dict[str, str]]:
    """By server, the names that cannot be `server__name`. Each depends only on those two."""
    pairs = sorted((server, name) for server, names in offered.items() for name in names)
    taken = {f"{server}__{name}" for server, name in pairs if _is_plain(server, name)}
    renamed: dict[str, dict[str, str]] = {server: {} for server in offered}
    for server, name in pairs:
        if not _is_plain(server, name):
            attempt = 0
            while (short := _shortened(server, name, attempt)) in taken:
                attempt += 1
            taken.add(short)
            renamed[server][name] = short
    return renamed


def _is_plain(server: str, name: str) -> bool:
    pooled = f"{server}__{name}"
    splits_one_way = pooled.index("__") == len(server)
    return splits_one_way and len(pooled) <= MAX_POOLED_CHARS and not _ILLEGAL.search(pooled)


def _shortened(server: str, name: str, attempt: int) -> str:
    digest = hashlib.sha256(f"{attempt}/{server}/{name}".encode()).hexdigest()[:_DIGEST_CHARS]
    room = MAX_POOLED_CHARS - _DIGEST_CHARS - 1
    prefix = server[: max(12, room - len(name) - 2)]  # the tool's name tells the model more
    return f"{_ILLEGAL.sub('_', f'{prefix}__{name}')[:room]}_{digest}"
