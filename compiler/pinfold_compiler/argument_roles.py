"""Guesses at what an argument is for, from its name and description. Only warnings use them."""

import re
from functools import lru_cache

from pinfold_compiler.conditions.shapes import Shape

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_SURELY_PATH = re.compile(
    r"(?:file)?paths?|pathname|filenames?|dirs?|director(?:y|ies)|folders?|cwd|source|src|dest"
    r"|destination|dst"
)
_MAYBE_PATH = re.compile(r"files?|target|root|location|output|input")
_NOT_ON_DISK = re.compile(r"(?i)(?:json|x|key|url|field)[-_]?path")
_WRITES = re.compile(r"(?i)\b(?:sav(?:e|ed|es|ing)|writ(?:e|es|ten|ing)|export(?:ed)?)\b")
_TOOL_NAME = re.compile(r"(?i)name|tool(?:[-_]?(?:name|id|slug))?")
_TOOL_ARGUMENTS = re.compile(r"(?i)(?:tool[-_]?)?(?:args|arguments|params|parameters|inputs?)")


def _words(name: str) -> list[str]:
    words = [word.lower() for word in _WORD.findall(name)] or [""]
    return [*words[:-2], "filename"] if words[-2:] == ["file", "name"] else words


@lru_cache(maxsize=4096)
def is_path_name(name: str) -> bool:
    last = _words(name)[-1]
    fits = _SURELY_PATH.fullmatch(last) or _MAYBE_PATH.fullmatch(last)
    return bool(fits) and not _NOT_ON_DISK.fullmatch(name)


def path_arguments(arguments: Shape) -> list[str]:
    return [name for name in sorted(arguments.names) if _is_path(name, arguments)]


def _is_path(name: str, arguments: Shape) -> bool:
    if not is_path_name(name):
        return False
    shape = arguments.field(name, True)
    if "string" not in shape.kinds | shape.items.kinds or shape.values is not None:
        return False
    words = _words(name)
    is_sure = _SURELY_PATH.fullmatch(words[-1]) or (words[-1] == "file" and words[1:])
    return bool(is_sure) or bool(re.search(r"(?i)\bpaths?\b", _description(shape)))


def output_arguments(arguments: Shape) -> list[str]:
    """The path arguments that name a file for the tool to write."""
    return [
        name
        for name in path_arguments(arguments)
        if {"out", "output", "save", "export", "dest", "destination"} & set(_words(name))
        or _WRITES.search(_description(arguments.field(name, True)))
    ]


def dispatch_argument(tool: str, description: str, arguments: Shape) -> str | None:
    """The argument that names another tool to run, if the tool also takes that tool's arguments."""
    if not any(map(_TOOL_ARGUMENTS.fullmatch, arguments.names)):
        return None
    for name in sorted(filter(_TOOL_NAME.fullmatch, arguments.names)):
        shape = arguments.field(name, True)
        texts = (tool, name, description, _description(shape))
        if "string" in shape.kinds and any({"tool", "tools"} & set(_words(t)) for t in texts):
            return name
    return None


def _description(shape: Shape) -> str:
    return str(shape.note("description") or "")
