"""Secrets, and what enforcers need to know of all credentials."""

import re

from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.core.policy import Launch
from pinfold_runtime.host import credentials
from pinfold_runtime.host.credentials import Credential, Revisions
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.placeholders import NAME, secret_names
from pinfold_runtime.host.sealing import CannotUnseal, KeyOutOfReach
from pinfold_runtime.host.sign_ins import decode_sign_in

MAX_SECRET_BYTES = 64 << 10


def check_secret_name(name: str) -> None:
    if not re.fullmatch(NAME, name):
        # Not echoed: a common slip is NAME=VALUE.
        raise UsageError(
            "a secret's name holds only letters, digits, `_`, `.` and `-`",
            "give the name alone; the value comes from a prompt or from standard input",
        )


def set_secret(host: Host, name: str, value: str, agent: str | None = None) -> None:
    """Store a value, free to be bound to the next origin that uses it."""
    check_secret_name(name)
    if not value.strip():
        raise PinfoldError("the value is empty", "type it at the prompt, or pipe it in")
    if "\0" in value:
        raise PinfoldError("the value holds a NUL character", "save it as UTF-8 text, not UTF-16")
    if len(value.encode()) > MAX_SECRET_BYTES:
        raise PinfoldError(
            f"the value is longer than {MAX_SECRET_BYTES >> 10} KiB", "pipe in the secret alone"
        )
    credentials.store(host, "secret", name, agent, value.encode())


def list_secrets(host: Host) -> list[Credential]:
    return [each for each in credentials.all_credentials(host) if each.kind == "secret"]


def remove_secret(host: Host, name: str, agent: str | None = None) -> None:
    check_secret_name(name)
    if not credentials.remove(host, "secret", name, agent):
        whose = f' for agent "{agent}"' if agent else ""
        raise PinfoldError(f'this host has no secret "{name}"{whose}', "see `pinfold secret list`")


def missing_secrets(host: Host, launch: Launch, agent: str | None = None) -> list[str]:
    """The names that this server needs and this host lacks. Decrypts and binds nothing."""
    return [n for n in secret_names(launch) if not credentials.find(host, "secret", n, agent)]


def known_values(host: Host) -> list[str]:
    """Every value to mask. One that cannot be decrypted cannot reach a server either."""
    values: list[str] = []
    for credential in credentials.all_credentials(host):
        try:
            data = credential.open(host)
        except KeyOutOfReach:
            break  # a locked keyring may prompt at each try
        except CannotUnseal:
            continue
        is_secret = credential.kind == "secret"
        values += [data.decode()] if is_secret else decode_sign_in(data).secret_values
    return sorted(set(values))


def credential_stamp(stored: Revisions, server: str, launch: Launch, agent: str | None) -> object:
    """Changes when a secret or sign-in that this server uses is set anew or removed."""
    used = [("secret", name) for name in secret_names(launch)]
    if not launch.is_local:
        used.append(("sign-in", server))
    return [stored.get((*each, agent or "")) or stored.get((*each, "")) for each in used]
