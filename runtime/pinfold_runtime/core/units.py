"""Durations and sizes as people write them."""

import re
import time
from collections.abc import Mapping

from pinfold_runtime.core.errors import UsageError

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_BYTES = {"B": 1, "KB": 10**3, "MB": 10**6, "GB": 10**9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
_QUANTITY = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,6})?) ?([A-Za-z]+)")
_LONGEST = 100 * 365 * 86_400


def parse_duration(text: str) -> float:
    found = _QUANTITY.fullmatch(text.strip())
    if not found or found[2] not in _SECONDS or float(found[1]) * _SECONDS[found[2]] > _LONGEST:
        raise UsageError(f'"{text}" is not a duration', "write it like 30s, 15m, 12h or 7d")
    return float(found[1]) * _SECONDS[found[2]]


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds))


def parse_size(text: str) -> int:
    found = _QUANTITY.fullmatch(text.strip())
    if not found or found[2] not in _BYTES:
        raise UsageError(f'"{text}" is not a size', "write it like 64KiB, 32MiB or 1GB")
    return int(float(found[1]) * _BYTES[found[2]])


def spell_duration(seconds: float) -> str:
    return _spell(seconds, {unit: size for unit, size in _SECONDS.items() if size >= 1})


def spell_size(size: int) -> str:
    return _spell(size, _BYTES)


def _spell(amount: float, units: Mapping[str, float]) -> str:
    """In the largest unit that divides it."""
    fitting = [(size, unit) for unit, size in units.items() if size == 1 or amount % size == 0]
    size, unit = max(fitting)
    return f"{amount / size:.12g}{unit}"
