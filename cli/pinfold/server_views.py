"""What `server list` and `server get` show. No secret gets this far."""

import shlex
import time
from collections import Counter

from pinfold.output import print_table, say
from pinfold_compiler.compile import Compilation
from pinfold_compiler.edit.spelling import block
from pinfold_compiler.health import Health
from pinfold_compiler.importing.candidate import CONNECTION_KEYS
from pinfold_compiler.importing.secret_texts import without_secrets
from pinfold_runtime.core.decision import Target
from pinfold_runtime.core.values import Json
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.masking import Mask
from pinfold_runtime.host.redaction import HIDDEN
from pinfold_runtime.host.secrets import known_values
from pinfold_runtime.report.reach import Survey, all_callers, rule_servers

_TARGET_WIDTH = 60


def overviews(compilation: Compilation, healths: dict[str, Health]) -> list[Json]:
    policy, mask = compilation.draft, Mask(known_values(Host()))
    granted: dict[str, set[str]] = {name: set() for name in policy.servers}
    for rule in policy.grants.values():
        for server in rule_servers(rule):
            granted[server].update(rule.to or ())
    return [
        {
            "name": name,
            "status": health.state,
            "problem": health.message or None,
            "help": health.help or None,
            "tools": len(policy.servers[name].classes),
            "classes": Counter(policy.servers[name].classes.values()),
            "granted_to": sorted(granted[name]),
            "target": target_of(_shown_entry(compilation, name, mask)),
        }
        for name, health in healths.items()
    ]


def print_overviews(servers: list[Json]) -> None:
    rows = [
        (
            s["name"],
            s["status"],
            s["tools"],
            ", ".join(s["granted_to"]) or "nobody",
            _cut(s["target"]),
        )
        for s in servers
    ]
    print_table(("SERVER", "STATUS", "TOOLS", "GRANTED TO", "REACHED BY"), rows)
    for server in servers:
        if server["problem"]:
            say(f"\n{server['name']}: {server['problem']}", "yellow")
            if server["help"]:
                say(f"  help: {server['help']}")


def details(compilation: Compilation, name: str) -> Json:
    policy = compilation.draft
    survey = Survey(policy, all_callers(policy), time.time())
    holders = {to for _, rule in survey.rules("grant", name) for to in rule.to or ()}
    callers = [caller for caller in survey.callers if caller in {*policy.audiences, *holders}]
    tools = [
        {
            "name": tool,
            "class": kind,
            "modes": {caller: survey.reach(caller, Target(name, tool)).label for caller in callers},
        }
        for tool, kind in policy.servers[name].classes.items()
    ]
    return {
        "name": name,
        "defined_at": str(compilation.source.place(("servers", name))),
        "entry": _shown_entry(compilation, name, Mask(known_values(Host()))),
        "tools": tools,
    }


def print_details(server: Json) -> None:
    say(f"{server['name']} ({server['defined_at']})", bold=True)
    say("\n".join(block(server["entry"], 2, 2)) + "\n")
    if not (tools := server["tools"]):
        return say("No tools are pinned.")
    rows = [(tool["name"], tool["class"], *tool["modes"].values()) for tool in tools]
    return print_table(("TOOL", "CLASS", *tools[0]["modes"]), rows)


def _shown_entry(compilation: Compilation, name: str, mask: Mask) -> Json:
    """Lint refuses a secret in the policy, but this must be safe before anyone has run it."""
    document, route = compilation.source.locate(("servers", name))
    written = document.data["servers"][route[1]]
    typed = compilation.source.servers[name]
    connection = {key: written[key] for key in CONNECTION_KEYS if key in written}
    connection |= {"args": list(typed.args)} if "args" in written else {}
    if "scopes" in (connection.get("oauth") or ()) and typed.oauth:
        connection["oauth"] = connection["oauth"] | {"scopes": list(typed.oauth.scopes)}
    shown: Json = mask.value(written | without_secrets(connection, lambda *_: HIDDEN))
    return shown


def target_of(entry: Json) -> str:
    return entry.get("url") or shlex.join([entry.get("command", ""), *entry.get("args", ())])


def _cut(text: str) -> str:
    return text if len(text) <= _TARGET_WIDTH else text[: _TARGET_WIDTH - 1] + "…"
