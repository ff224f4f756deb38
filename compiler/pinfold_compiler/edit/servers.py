"""Changing a server's entry, and all that refers to the server."""

import re

from pinfold_compiler.edit.policy_edit import PolicyEdit, listed
from pinfold_compiler.edit.revoking import remove_rule, without_server
from pinfold_compiler.edit.selection import known_server
from pinfold_compiler.importing.candidate import CONNECTION_KEYS, check_name
from pinfold_compiler.pin_file import pin_name
from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.core.values import Json

# Where entries name servers.
_REFERENCES = {
    "grants": "server",
    "guardrails": "server",
    "tests": "server",
    "workflows": "servers",
    "scopes": "servers",
}
_SERVER_TEST = re.compile(
    r"""tool\.server\s*(?:[=!]=\s*["'][^"']*["']|in\s*\[[^\]]*\])"""
    r"""|["'][^"']*["']\s*[=!]=\s*tool\.server"""
)


def connect_server(edit: PolicyEdit, name: str, connection: Json) -> list[str]:
    """Adds the server, or replaces how it is reached. Returns the keys that this changes."""
    connection = {k: v for k, v in connection.items() if (k, v) != ("transport", "http")}
    if not edit.has("servers", name):
        edit.add("servers", name, {k: connection[k] for k in CONNECTION_KEYS if k in connection})
        return []
    entry = edit.entry("servers", name)
    changed = [key for key in CONNECTION_KEYS if entry.get(key) != connection.get(key)]
    for key in changed:
        if key in connection:
            entry[key] = connection[key]
        else:
            del entry[key]
    if "url" in connection:
        entry.pop("run_as", None)
    return changed


def users_of(edit: PolicyEdit, server: str) -> list[tuple[str, str]]:
    """The section and name of every entry that names the server."""
    return [
        (section, name)
        for section, key in _REFERENCES.items()
        for name, entry in getattr(edit.before.source, section).items()
        if server in map(str.lower, listed(getattr(entry, key)))
    ]


def remove_server(edit: PolicyEdit, server: str) -> None:
    """With its pin. A rule, workflow or scope that also names other servers keeps those."""
    source, users = edit.before.source, users_of(edit, server)
    # A guardrail for all servers may name tools that only this one has.
    users += [("guardrails", name) for name, rule in source.guardrails.items() if not rule.server]
    for section, name in users:
        entry = edit.entry(section, name)
        if section in ("grants", "guardrails"):
            if not without_server(entry, server, edit.before.offers):
                remove_rule(edit, section, name)
        elif section != "tests":
            entry["servers"] = [each for each in listed(entry["servers"]) if each.lower() != server]
        if section == "tests" or (section == "workflows" and not entry["servers"]):
            edit.remove(section, name)
    edit.remove("servers", server)
    edit.put_file(pin_name(server), None)


def rename_server(edit: PolicyEdit, old: str, new: str) -> list[str]:
    """Returns the rules whose conditions read `tool.server` in a way that needs a person's eye."""
    old = known_server(edit.before, old)
    if check_name(new) != old and edit.has("servers", new):
        raise UsageError(f'the policy already has a server "{new.lower()}"', "choose another name")
    for section, name in users_of(edit, old):
        entry, key = edit.entry(section, name), _REFERENCES[section]
        names = [new if each.lower() == old else each for each in listed(entry[key])]
        entry[key] = names if isinstance(entry[key], list) else names[0]
    edit.rename("servers", old, new)
    pin = edit.file(pin_name(old))
    edit.put_file(pin_name(old), None)
    edit.put_file(pin_name(new), pin)
    return _rename_in_conditions(edit, old, new.lower())


def _rename_in_conditions(edit: PolicyEdit, old: str, new: str) -> list[str]:
    quoted = re.compile(rf"""(?<=["']){re.escape(old)}(?=["'])""")
    doubtful = []
    for section, name, rule in edit.before.source.rules():
        if rule.when and "tool.server" in rule.when:
            renamed = _SERVER_TEST.sub(lambda test: quoted.sub(new, test[0]), rule.when)
            edit.entry(section, name)["when"] = renamed
            if "tool.server" in _SERVER_TEST.sub("", rule.when):
                doubtful.append(name)
    return doubtful
