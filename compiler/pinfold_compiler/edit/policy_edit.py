"""One edit of a policy folder: made in memory, compiled, and then written whole or not at all."""

import copy
from collections import Counter
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock

from pinfold_compiler.compile import Compilation, compile_files
from pinfold_compiler.edit.splice import Renamed, is_same, rewritten
from pinfold_compiler.findings import PolicyError, errors_among
from pinfold_compiler.folder import is_yaml_file, read_folder, shown_path
from pinfold_compiler.formats import as_text
from pinfold_compiler.scopes import is_under
from pinfold_compiler.source import Source
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.core.values import Json
from pinfold_runtime.host.atomic import write_atomically
from pinfold_runtime.host.home import Host


class PolicyEdit:
    """Entries are plain data, as written. Change them: `save` finds the least text to change.

    Errors that the policy had before, such as a stale pin, do not stop an edit.
    """

    def __init__(self, folder: Path, starter: Mapping[str, bytes] | None = None) -> None:
        """`starter` holds the files to begin with if the folder has none."""
        self.folder = folder
        self.new_entries_in: str | None = None  # a file within the folder
        self._on_disk = read_folder(folder) if folder.exists() else {}
        self._files = dict(self._on_disk or starter or {})
        self.before = compile_files(self._files, shown_path(folder))
        if not self.before.policy:
            self._require_readable()
        self._compiled = self.before
        self._saved: set[str] = set()
        self._data: dict[str, Json] = {}  # of the files that have been asked for
        self._homes: dict[tuple[str, str], tuple[str, str]] = {
            _identity(section, name): (file, name)
            for file, document in self.before.documents.items()
            for section, entries in (document.data or {}).items()
            if isinstance(entries, dict)
            for name in entries
        }

    def has(self, section: str, name: str) -> bool:
        return _identity(section, name) in self._homes

    def names(self, section: str) -> list[str]:
        return [name for (within, _), (_, name) in self._homes.items() if within == section]

    def free_name(self, section: str, wanted: str) -> str:
        """Grants and guardrails share their names, since decisions and tests cite either."""
        sections = ("grants", "guardrails") if section in ("grants", "guardrails") else (section,)
        names = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
        return next(name for name in names if not any(self.has(s, name) for s in sections))

    def file_of(self, section: str, name: str) -> str:
        return self._homes[_identity(section, name)][0]

    def entry(self, section: str, name: str) -> Json:
        file, written = self._homes[_identity(section, name)]
        entries = self._section(file, section)
        if entries[written] is None:
            entries[written] = {}
        entry: Json = entries[written]
        return entry

    def add(self, section: str, name: str, entry: Json, file: str | None = None) -> None:
        if self.has(section, name):
            raise UsageError(f'{section} already has "{name}"', "choose another name")
        file = file or self.new_entries_in or self._usual_file(section)
        self._section(file, section)[name] = entry
        self._homes[_identity(section, name)] = (file, name)

    def remove(self, section: str, name: str) -> None:
        file, written = self._homes.pop(_identity(section, name))
        entries = self._section(file, section)
        del entries[written]
        if not entries:
            del self._data[file][section]

    def rename(self, section: str, name: str, new_name: str) -> None:
        file, written = self._homes.pop(_identity(section, name))
        entries = self._section(file, section)
        self._data[file][section] = {
            Renamed.of(key, new_name) if key == written else key: entry
            for key, entry in entries.items()
        }
        self._homes[_identity(section, new_name)] = (file, new_name)

    def file(self, name: str) -> bytes | None:
        return self._files.get(name)

    def put_file(self, name: str, content: bytes | None) -> None:
        """For pins. None removes the file."""
        if content is None:
            self._files.pop(name, None)
        else:
            self._files[name] = content

    def files(self) -> dict[str, bytes]:
        """All the folder's files, as they would be saved."""
        files = dict(self._files)
        for name, data in self._data.items():
            old = self.before.documents.get(name)
            if not is_same((old.data if old else None) or {}, data):
                files[name] = rewritten(files.get(name, b""), data, self.before.source.shown(name))
                if not files[name].decode("utf-8-sig").strip():
                    del files[name]
        return files

    def compile(self) -> Compilation:
        """The policy as edited so far."""
        if (files := self.files()) != self._compiled.source.files:
            self._compiled = compile_files(files, self.before.source.shown_as)
        return self._compiled

    def check(self) -> Compilation:
        """Raises if the edit brings an error of its own."""
        after = self.compile()
        known = {(finding.id, finding.message) for finding in self.before.findings}
        if new := [f for f in errors_among(after.findings) if (f.id, f.message) not in known]:
            message = "nothing was changed, because the policy would have errors"
            raise PinfoldError(f"{message}\n\n{as_text(new)}")
        return after

    def save(self) -> list[str]:
        """Returns the names of the files that this edit has changed."""
        files, old = self.check().source.files, self._on_disk
        changed = sorted(n for n in files.keys() | old.keys() if files.get(n) != old.get(n))
        with FileLock(Host().folder() / "edit.lock"):
            write_together(
                {self.folder / name: (old.get(name), files.get(name)) for name in changed}
            )
        self._on_disk = dict(files)
        self._saved.update(changed)
        return sorted(self._saved)

    def _require_readable(self) -> None:
        source = self.before.source
        if not source.documents or errors_among(Source(self._files, source.shown_as).findings):
            raise PolicyError(self.before.findings)

    def _section(self, file: str, section: str) -> Json:
        if file not in self._data:
            if not is_yaml_file(file) or file.startswith("/") or "\\" in file or ":" in file:
                help = "give a path within the policy folder, such as grants/team.yaml"
                raise UsageError(f'"{file}" cannot be a policy file', help)
            document = self.before.documents.get(file)
            self._data[file] = copy.deepcopy(document.data or {}) if document else {}
        if self._data[file].get(section) is None:
            self._data[file][section] = {}
        entries: Json = self._data[file][section]
        return entries

    def _usual_file(self, section: str) -> str:
        """The one that holds most of the section. A scope limits what its files may hold."""
        scoped = self.before.source.scopes
        files = Counter(
            file
            for (within, _), (file, _) in self._homes.items()
            if within == section and not any(is_under(file, path) for path in scoped)
        )
        return files.most_common(1)[0][0] if files else f"{section}.yaml"


def write_together(changes: Mapping[Path, tuple[bytes | None, bytes | None]]) -> None:
    """Takes each file from its old content to its new, or none of them. None is no file."""
    for path, (old, _) in changes.items():
        if (path.read_bytes() if path.exists() else None) != old:
            message = f"nothing was written, because {path} has changed meanwhile"
            raise PinfoldError(message, "run the command again")
    written = []
    try:
        for path, (_, new) in changes.items():
            _put(path, new)
            written.append(path)
    except BaseException:
        for path in written:
            _put(path, changes[path][0])
        raise


def listed(value: Any) -> list[Any]:
    """What an entry holds where one bare value may stand for a list."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _put(path: Path, content: bytes | None) -> None:
    if content is not None:
        return write_atomically(path, content)
    try:
        return path.unlink(missing_ok=True)
    except OSError as error:
        help = "check its folder's permissions"
        raise PinfoldError(f"cannot remove {path}: {error.strerror}", help) from None


def _identity(section: str, name: str) -> tuple[str, str]:
    return section, name.lower() if section == "servers" else name
