"""The package or image that a server's command fetches and runs."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath
from typing import Literal

from msgspec import Struct

Registry = Literal["npm", "pypi", "image"]

_RUNNERS: dict[tuple[str, ...], Registry] = {
    ("npx",): "npm",
    ("bunx",): "npm",
    ("pnpx",): "npm",
    ("npm", "exec"): "npm",
    ("pnpm", "dlx"): "npm",
    ("yarn", "dlx"): "npm",
    ("uvx",): "pypi",
    ("uv", "tool", "run"): "pypi",
    ("pipx", "run"): "pypi",
    ("docker", "run"): "image",
    ("podman", "run"): "image",
}
_NAMES_PACKAGE = {"npm": "-p|--package", "pypi": "--from|--spec", "image": "$^"}
# Every other flag is taken to have a value.
_SWITCHES = {
    "npm": r"--|-[yqs]|--(?:yes|no|quiet|silent|bun|offline|(?:no|prefer|ignore|legacy)-.*)",
    "pypi": r"--|-[qvnU]+|--(?:quiet|verbose|isolated|offline|refresh|upgrade|reinstall|no-.*"
    r"|native-tls|system-certs|managed-python|compile-bytecode)",
    "image": r"--|-[itdqP]+|--(?:rm|init|interactive|tty|detach|quiet|read-only|privileged|no-.*)",
}
_FIXED = {
    "npm": r".+@v?\d+\.\d+\.\d+(?:[-+][\w.+-]+)?|.+#[0-9a-f]{40}",
    "pypi": r".+(?:===?|@) ?\d[\w.!+-]*|git\+.+@[0-9a-f]{40}(?:#.*)?",
    "image": r".+@sha256:[0-9a-f]{64}|.+:[\w.-]*\d[\w.-]*",
}
_LOCAL = re.compile(r"[./~\\]|[A-Za-z]:[\\/]|file:|\$\{")


class Package(Struct, frozen=True):
    registry: Registry
    index: int  # of the argument that holds it, perhaps after `--flag=`
    spec: str

    @property
    def is_fixed(self) -> bool:
        return bool(re.fullmatch(_FIXED[self.registry], self.spec) or _LOCAL.match(self.spec))


def launched_packages(command: str, args: Sequence[str]) -> list[Package]:
    words, offset = [_program(command), *args], -1
    if words[0] == "cmd" and len(args) > 1 and args[0].lower() == "/c":
        words, offset = [_program(args[1]), *args[2:]], 1
    for runner, registry in _RUNNERS.items():
        if tuple(words[: len(runner)]) == runner:
            return list(_packages(registry, list(enumerate(words, offset))[len(runner) :]))
    return []


def _program(command: str) -> str:
    return PureWindowsPath(command).stem.lower()


def _packages(registry: Registry, numbered: list[tuple[int, str]]) -> Iterator[Package]:
    words, is_named = iter(numbered), False
    for index, word in words:
        if not word.startswith("-"):
            if not is_named:
                yield Package(registry, index, word)
            return
        flag, equals, value = word.partition("=")
        if not equals and not re.fullmatch(_SWITCHES[registry], flag):
            index, value = next(words, (index, ""))
        if value and re.fullmatch(_NAMES_PACKAGE[registry], flag):
            is_named = True
            yield Package(registry, index, value)
