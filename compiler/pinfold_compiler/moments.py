"""Days and times as policies write them."""

import re
from datetime import UTC, datetime

from pinfold_runtime.core.errors import UsageError

_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_LAST_YEAR = 9998  # so that the end of every day can be shown


def parse_moment(text: str) -> int:
    """Unix seconds. A day alone means its start in UTC; a time needs its zone."""
    try:
        moment = datetime.fromisoformat(text)
        if _DAY.fullmatch(text):
            moment = moment.replace(tzinfo=UTC)
        if not 1970 <= moment.year <= _LAST_YEAR:
            raise UsageError(f'"{text}" is out of range', f"give a year from 1970 to {_LAST_YEAR}")
        if moment.tzinfo:
            return int(moment.timestamp())
    except ValueError:
        pass
    raise UsageError(
        f'"{text}" is not a day, or a time with its zone',
        "write it like 2027-06-30 or 2027-06-30T17:00:00Z",
    )


def parse_expiry(text: str) -> int:
    """The first second at which a grant no longer holds. It lasts through a day that it names."""
    return parse_moment(text) + (86_400 if _DAY.fullmatch(text) else 0)
