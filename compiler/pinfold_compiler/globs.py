"""Names and globs, as selectors hold them. Letter case counts."""

import re
from collections.abc import Iterable
from fnmatch import translate
from functools import lru_cache


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern or "[" in pattern


def matching(patterns: Iterable[str], names: frozenset[str]) -> set[str]:
    """A pattern always selects the name that it spells, so any name can be given as it is."""
    found: set[str] = set()
    for pattern in patterns:
        if pattern in names:
            found.add(pattern)
        if is_glob(pattern):
            found.update(_expand(pattern, names))
    return found


@lru_cache(maxsize=4096)
def _expand(glob: str, names: frozenset[str]) -> tuple[str, ...]:
    return tuple(filter(re.compile(translate(glob)).match, names))
