"""Refusing a call to a local server whose arguments name the host's own state."""

import os
import re
from urllib.parse import unquote

from pinfold_runtime.core.paths import MAX_PATH_CHARS
from pinfold_runtime.core.policy import Launch
from pinfold_runtime.host.home import Host, account_home


class StateGuard:
    """A tripwire for an agent's file tools. The hard boundary is a separate account."""

    def __init__(self, host: Host, launch: Launch) -> None:
        self._state = os.path.realpath(host.home)
        homes = {account_home(), os.path.expanduser("~")}
        spellings = {str(host.home), self._state}
        spellings |= {
            prefix + path[len(home) :]
            for path in spellings
            for home in homes
            for prefix in ("~", "$HOME", "${HOME}")
            if path.startswith(home + os.sep)
        }
        self._spellings = [spelling.casefold() for spelling in {*spellings, "$PINFOLD_HOME"}]
        self._signs = {os.path.basename(spelling) for spelling in self._spellings}
        self._mention = re.compile(
            rf"(?:{'|'.join(map(re.escape, self._spellings))})(?![\w-]|\.\w)"
        )
        # Servers resolve a relative path against their own folder, or against one that they serve.
        served = (
            text.replace("${host:home}", account_home()) for text in (*launch.args, *launch.roots)
        )
        folders = {launch.cwd or os.curdir, *(t.removeprefix("file://") for t in served)}
        self._bases = [os.path.realpath(folder) for folder in folders if os.path.isdir(folder)]

    def is_named_in(self, value: object) -> bool:
        if isinstance(value, str):
            return self._names(value)
        if isinstance(value, dict):
            return any(map(self.is_named_in, value.values()))
        return isinstance(value, list) and any(map(self.is_named_in, value))

    def _names(self, text: str) -> bool:
        folded = text.casefold()
        for sign in self._signs:  # quicker than the pattern, above all on long text
            if sign in folded and self._mention.search(folded):
                return True
        if len(text) > MAX_PATH_CHARS or "\0" in text:
            return False
        if folded.startswith("file:"):
            text = unquote(text[5:].removeprefix("//localhost")).replace("\0", "")
        path = first = text.strip()
        if "/" in path or os.sep in path or path.startswith("~"):
            path = os.path.expanduser(path)
            if os.path.isabs(path):
                return self._leads_in(path)
            first = path.partition("/")[0].partition(os.sep)[0]
        for base in self._bases:
            # A word that is no file's name leads nowhere, and that is most text.
            could_lead = ".." in path or os.access(f"{base}{os.sep}{first}", os.F_OK)
            if could_lead and self._leads_in(os.path.join(base, path)):
                return True
        return False

    def _leads_in(self, path: str) -> bool:
        readings = {path, os.path.normpath(path)}
        inside = self._state.casefold() + os.sep
        return any((os.path.realpath(r).casefold() + os.sep).startswith(inside) for r in readings)
