"""Each client's variables, as Pinfold's placeholders."""

import os
import re
from pathlib import Path

from pinfold_compiler.clients.files import ClientEntry
from pinfold_compiler.importing.candidate import slug
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.home import account_home

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_BRACED = r"\$\{(?P<inner>[^{}]*)\}"
_VARIABLE = re.compile(rf"(?:env:)?({_NAME})(?::-(.*))?")
_WORKSPACE = "WORKSPACE_FOLDER"


class Translator:
    def __init__(self, entry: ClientEntry, server: str) -> None:
        self._entry, self._server = entry, server
        self._style = entry.client.variables
        self._pattern = re.compile(_BRACED + rf"|\$(?P<bare>{_NAME})" * (self._style == "shell"))
        self.handed_over: dict[str, str] = {}  # what the client must set in Pinfold's environment
        self.stand_ins: dict[str, str] = {}

    def text(self, text: str) -> str:
        return self._pattern.sub(self._translated, text)

    def path(self, text: str) -> str:
        """For a file that is read now."""
        values = {"${host:home}": account_home(), f"${{env:{_WORKSPACE}}}": os.getcwd()}
        return re.sub(_BRACED, lambda found: values.get(found[0], found[0]), self.text(text))

    def variable(self, name: str, default: str | None = None) -> str:
        if default is not None and not os.environ.get(name):
            return default
        if name == "HOME":
            return _home()
        spelling = f"env:{name}" if self._style == "prefixed" else name
        self.handed_over[name] = f"${{{spelling}{'' if default is None else ':-' + default}}}"
        return f"${{env:{name}}}"

    def _translated(self, found: re.Match[str]) -> str:
        inner = found["inner"] if found["inner"] is not None else found["bare"]
        kind, _, rest = inner.partition(":")
        if kind in ("secret", "host"):
            return found[0]
        if self._style == "none":
            return self.variable(rest) if kind == "env" else found[0]
        if kind == "input":
            return self._input(rest)
        if (known := self._predefined(inner)) is not None:
            return known
        if variable := _VARIABLE.fullmatch(inner):
            return self.variable(variable[1], variable[2])
        raise PinfoldError(f"Pinfold has nothing like {found[0]}")

    def _predefined(self, name: str) -> str | None:
        project = self._entry.project
        if name in ("workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR") and project:
            return str(project)
        if name in ("workspaceFolder", "workspaceRoot"):
            self.handed_over[_WORKSPACE] = "${workspaceFolder}"
            self.stand_ins[_WORKSPACE] = os.getcwd()
            return f"${{env:{_WORKSPACE}}}"
        if name == "workspaceFolderBasename" and project:
            return project.name
        return {"userHome": _home(), "pathSeparator": os.sep, "/": os.sep}.get(name)

    def _input(self, id: str) -> str:
        """VS Code keeps the answers to itself, so the person gives them once more."""
        inputs = self._entry.inputs if isinstance(self._entry.inputs, list) else []
        prompt = next((i for i in inputs if isinstance(i, dict) and i.get("id") == id), {})
        if isinstance(prompt.get("default"), str) and not prompt.get("password"):
            return str(prompt["default"])
        return f"${{secret:{self._server}.{slug(id)}}}"


def _home() -> str:
    return "${host:home}" if str(Path.home()) == account_home() else str(Path.home())
