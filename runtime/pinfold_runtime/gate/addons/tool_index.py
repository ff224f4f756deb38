"""Ranking tools for a query: BM25 over stemmed words, by SQLite's full-text index."""

import re
import sqlite3
import threading
from collections.abc import Iterable

from pinfold_runtime.core.values import Json

_WORD = re.compile(r"[A-Z]{2,}s\b|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_A-Za-z]+")
_MAX_QUERY_WORDS = 40
_MAX_INDEXED_CHARS = 4000
# How much a word counts in a tool's name, its description, its arguments and its server's text.
_WEIGHTS = "8, 2, 0.4, 1"
_SYNONYM_WEIGHT = 0.7
_FILLER = re.compile(
    "a|an|and|are|as|at|be|by|can|did|do|does|for|from|has|have|how|i|in|into|is|it|its|me|my|of|"
    "on|or|some|that|the|this|to|want|was|what|when|where|which|who|with"
)
# Words that people and tool authors use for the same thing.
_ALIKE = (
    "create make new add open start",
    "read get show view display fetch load inspect see",
    "list show enumerate",
    "search find look locate query",
    "update edit modify change replace patch",
    "delete remove erase",
    "write save store",
    "run execute evaluate",
    "close quit exit stop",
    "move rename",
    "send post",
    "comment reply",
    "directory folder dir",
    "repository repo project",
    "issue ticket bug",
    "image picture photo",
    "url website webpage link",
    "user account person",
    "time date",
    "database db sql",
    "email mail",
    "compare diff difference",
    "undo reset revert",
    "history log",
    "upload attach",
    "navigate go visit",
    "press hit",
    "screenshot capture",
    "file document",
)
_SHORT_FOR = {
    "cat": "read file",
    "ci": "status check",
    "cp": "copy",
    "env": "environment",
    "grep": "search",
    "js": "javascript",
    "ls": "list directory",
    "mkdir": "create directory",
    "mr": "merge request",
    "mv": "move",
    "pr": "pull request",
    "prs": "pull request",
    "rm": "delete",
}


class ToolIndex:
    def __init__(self, tools: Iterable[tuple[Json, str]]) -> None:
        """Each tool comes with the name and description of its server."""
        self._lock = threading.Lock()
        self._names: list[str] = []
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._database.execute(
            "CREATE VIRTUAL TABLE tools USING "
            "fts5(name, description, arguments, server, content='', tokenize='porter unicode61')"
        )
        rows = []
        for tool, server in tools:
            name = f"{tool['name']} {tool.get('title') or ''}"
            texts = (name, str(tool.get("description") or ""), _arguments(tool), server)
            rows.append((len(self._names), *(" ".join(_words(text)) for text in texts)))
            self._names.append(tool["name"])
        self._database.executemany(
            "INSERT INTO tools (rowid, name, description, arguments, server) VALUES (?,?,?,?,?)",
            rows,
        )

    def __del__(self) -> None:
        self._database.close()

    def ranked(self, query: str) -> list[str]:
        """The names of the tools that match at all, best first."""
        totals: dict[int, float] = {}
        for word in _terms(query):
            best = self._scores(word)
            for other in _synonyms(word):
                for row, score in self._scores(other).items():
                    best[row] = max(best.get(row, 0), score * _SYNONYM_WEIGHT)
            for row, score in best.items():
                totals[row] = totals.get(row, 0) + score
        names = [self._names[row] for row in sorted(totals, key=lambda row: (-totals[row], row))]
        asked = query.strip()
        exact = [name for name in self._names if asked in (name, name.partition("__")[2])]
        return list(dict.fromkeys([*exact, *names]))

    def _scores(self, word: str) -> dict[int, float]:
        statement = f"SELECT rowid, -bm25(tools, {_WEIGHTS}) FROM tools WHERE tools MATCH ?"
        with self._lock:
            return dict(self._database.execute(statement, (f'"{word}"',)))


def _words(text: str) -> list[str]:
    return _WORD.findall(text[:_MAX_INDEXED_CHARS])


def _terms(query: str) -> list[str]:
    words = [word for word in map(str.lower, _words(query)) if not _FILLER.fullmatch(word)]
    spelled_out = " ".join(_SHORT_FOR.get(word, "") for word in words)
    return list(dict.fromkeys([*words, *spelled_out.split()]))[:_MAX_QUERY_WORDS]


def _synonyms(word: str) -> set[str]:
    spellings = {word, word.removesuffix("s")}
    groups = (set(group.split()) for group in _ALIKE)
    return set[str]().union(*(group for group in groups if group & spellings)) - spellings


def _arguments(tool: Json) -> str:
    schema = tool.get("inputSchema")
    properties = schema.get("properties") if isinstance(schema, dict) else None
    return " ".join(
        f"{name} {one.get('description', '')} {one.get('enum', '')}"
        for name, one in (properties.items() if isinstance(properties, dict) else ())
        if isinstance(one, dict)
    )
