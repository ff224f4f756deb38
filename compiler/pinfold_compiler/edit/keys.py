"""Bearer keys of agents and admins. Only their digests are written."""

import secrets

from pinfold_compiler.edit.policy_edit import PolicyEdit, listed
from pinfold_compiler.findings import suggest
from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.core.values import Json, sha256

_PREFIX = "pinfold_"  # lets redaction and secret scanners know a key when they see one


def add_key(edit: PolicyEdit, section: str, name: str, settings: Json, replace: bool) -> str:
    """Returns the key. `settings` are written too. A new agent needs them, a new admin does not."""
    if not edit.has(section, name) and (settings or section == "admins"):
        edit.add(section, name, {"role": "operator"} if section == "admins" else {})
    entry, key = _holder(edit, section, name), _PREFIX + secrets.token_urlsafe(32)
    entry.update(settings)
    entry["keys"] = [*([] if replace else listed(entry.get("keys"))), sha256(key.encode())]
    return key


def retire_keys(edit: PolicyEdit, section: str, name: str, keep_newest: bool) -> None:
    entry = _holder(edit, section, name)
    keys = listed(entry.get("keys"))
    if not keep_newest:
        entry.pop("keys", None)
    elif keys[1:]:
        entry["keys"] = keys[-1:]


def _holder(edit: PolicyEdit, section: str, name: str) -> Json:
    if not edit.has(section, name):
        near = suggest(name, edit.names(section))
        create = "`pinfold agent key NAME --audience AUDIENCE` creates one"
        help = "; ".join(filter(None, [near, create * (section == "agents")]))
        raise UsageError(f'the policy has no {section.removesuffix("s")} "{name}"', help)
    return edit.entry(section, name)
