"""Changing one TOML table by whole statements. tomlkit alone moves and drops nearby comments."""

import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import tomlkit

from pinfold_runtime.core.values import Json

Route = tuple[str, ...]

_KEY = re.compile(r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^"'=\]])*""")


class _Statement(NamedTuple):
    text: str
    table: Route  # the one that it opens, or stands in
    path: Route  # empty for a comment or a blank line

    @property
    def is_header(self) -> bool:
        return self.text.lstrip().startswith("[")


def with_members(text: str, route: Route, removed: Collection[str], added: Json) -> str:
    """The table at the route loses and gains members. It is created if it is absent."""
    newline = "\r\n" if "\r\n" in text else "\n"
    going = {(*route, key) for key in (*removed, *added)}
    statements = list(_statements(text + newline * (bool(text) and not text.endswith("\n"))))
    lines = []
    for each in statements:
        if each.path[: len(route) + 1] in going:
            if added and len(each.table) <= len(route):
                lines.append(_pairs(route[len(each.table) :], added, newline))
                added = {}
            lines.append(_comment_of(each.text))
        elif each.path and not each.is_header and route[: len(each.path)] == each.path:
            lines.append(_within_inline_table(each, route, removed, added))
            added = {}
        else:
            lines.append(each.text)
    headers = [each.text for each in statements if each.is_header and each.path == route]
    if added and headers:
        lines.insert(lines.index(headers[0]) + 1, _pairs((), added, newline))
    elif added:
        lines += [newline * bool(lines), f"[{_dotted(route)}]{newline}", _pairs((), added, newline)]
    return "".join(lines)


def _statements(text: str) -> Iterator[_Statement]:
    table: Route = ()
    pending = ""
    for line in re.findall(r".*\n", text):
        pending += line
        if not _parses(pending):
            continue
        start = pending.lstrip()
        if start.startswith("["):
            table = _route_of(start.lstrip("["))
            yield _Statement(pending, table, table)
        else:
            is_pair = bool(start) and not start.startswith("#")
            yield _Statement(pending, table, table + _route_of(start) if is_pair else ())
        pending = ""


def _parses(text: str) -> bool:
    with suppress(tomllib.TOMLDecodeError):
        tomllib.loads(text)
        return True
    return False


def _route_of(text: str) -> Route:
    route, level = [], tomllib.loads(f"{_KEY.findall(text)[0]} = 0")
    while level:
        [(key, level)] = level.items()
        route.append(key)
    return tuple(route)


def _comment_of(statement: str) -> str:
    marks = (found.start() for found in re.finditer("#", statement))
    return next((statement[mark:] for mark in marks if _parses(statement[:mark])), "")


def _within_inline_table(
    statement: _Statement, route: Route, removed: Collection[str], added: Json
) -> str:
    document = tomlkit.parse(statement.text)
    table: Any = document
    for step in route[len(statement.table) :]:
        table = table.setdefault(step, tomlkit.inline_table())
    for key in removed:
        table.pop(key, None)
    table.update({key: _inline(value) for key, value in added.items()})
    return tomlkit.dumps(document)


def _pairs(prefix: Route, members: Json, newline: str) -> str:
    return "".join(
        f"{_dotted((*prefix, key))} = {_inline(value).as_string()}{newline}"
        for key, value in members.items()
    )


def _dotted(route: Route) -> str:
    return ".".join(tomlkit.key(step).as_string() for step in route)


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return tomlkit.item(value)
    table = tomlkit.inline_table()
    table.update({key: _inline(item) for key, item in value.items()})
    return table
