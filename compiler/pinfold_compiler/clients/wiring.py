"""Client entries that start Pinfold."""

import json
import os
import shutil
import sys
from itertools import pairwise
from pathlib import PureWindowsPath

from pinfold_compiler.clients.known import CLIENTS, Client
from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.core.values import Json

_ENFORCING = ("run", "wrap", "connect")
_MANAGED_PATHS = {
    "claude-code": "managed-mcp.json in /etc/claude-code/, /Library/Application Support/ClaudeCode/"
    " or C:\\Program Files\\ClaudeCode\\",
    "codex": "/etc/codex/requirements.toml",
    "gemini": "/etc/gemini-cli/settings.json",
}


def pinfold_command() -> list[str]:
    """Absolute, since desktop clients have a minimal PATH."""
    if PureWindowsPath(sys.argv[0]).stem == "pinfold" and (program := shutil.which(sys.argv[0])):
        return [os.path.abspath(program)]
    return [sys.executable, "-P", "-m", "pinfold"]


def wired_entry(
    client: Client,
    caller: str,
    server: str | None,
    handed_over: dict[str, str] | None = None,
    is_shared: bool = False,
) -> Json:
    """A file that colleagues share gets nothing that is true only on this machine."""
    command = ["pinfold"] if is_shared and shutil.which("pinfold") else pinfold_command()
    arguments = [*command[1:], "run", "--as", caller, *(["--server", server] if server else [])]
    entry: Json = {"type": "stdio"} if client.name == "vscode" else {}
    entry |= {"command": command[0], "args": arguments}
    env = {} if is_shared else _host_variables()
    if client.name == "codex" and handed_over:
        entry["env_vars"] = sorted(handed_over)
    elif client.variables != "none":
        env |= handed_over or {}
    return entry | ({"env": env} if env else {})


def pinfold_arguments(raw: Json) -> list[str] | None:
    """From the subcommand on. None if the entry does not go through Pinfold."""
    args = raw.get("args")
    words = [str(word) for word in (raw.get("command"), *(args if isinstance(args, list) else ()))]
    words = words if words[1:] else words[0].split()
    for index, (program, subcommand) in enumerate(pairwise(words)):
        if PureWindowsPath(program).stem == "pinfold" and subcommand in _ENFORCING:
            return words[index + 1 :]
    return None


def option_in(arguments: list[str], flag: str) -> str | None:
    words = [part for word in arguments for part in word.split("=", word.startswith("--"))]
    return next((value for name, value in pairwise(words) if name == flag), None)


def managed_file(client: str, caller: str) -> tuple[str, str]:
    """Where an administrator saves it, and its content."""
    if client not in _MANAGED_PATHS:
        raise UsageError(
            f"{CLIENTS[client].title} has no file that limits its servers",
            f"there is one for {', '.join(_MANAGED_PATHS)}; `pinfold doctor` finds bypasses",
        )
    entry = wired_entry(CLIENTS[client], caller, None)
    entry.pop("env", None)  # every account has a state of its own
    if client == "codex":
        command = json.dumps(entry["command"], ensure_ascii=False)
        return _MANAGED_PATHS[
            client
        ], f"[mcp_servers.pinfold]\nidentity = {{ command = {command} }}\n"
    content: Json = {"mcpServers": {"pinfold": entry}}
    if client == "gemini":
        content["mcp"] = {"allowed": ["pinfold"]}
    return _MANAGED_PATHS[client], json.dumps(content, indent=2) + "\n"


def _host_variables() -> dict[str, str]:
    """Clients do not pass on the shell's environment, on which the state's place may depend."""
    from pinfold_runtime.host.home import Host

    is_moved = os.environ.get("PINFOLD_HOME") or os.environ.get("XDG_STATE_HOME")
    env = {"PINFOLD_HOME": str(Host().home)} if is_moved else {}
    key_file = os.environ.get("PINFOLD_KEY_FILE")
    return env | ({"PINFOLD_KEY_FILE": os.path.abspath(key_file)} if key_file else {})
