"""Whether a server as a person gives it is one that the policy has already."""

from collections.abc import Mapping

from msgspec.structs import replace

from pinfold_compiler.importing.versions import is_fixed_form_of
from pinfold_runtime.core.policy import Launch, OAuth
from pinfold_runtime.host import credentials
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.placeholders import PLACEHOLDER, map_texts


def find_same(given: Launch, known: Mapping[str, Launch], host: Host, usual: str) -> str | None:
    """Of several that are the same, the one with the usual name."""
    names = sorted(known, key=lambda name: (name != usual, name))
    return next((name for name in names if _is_same(given, known[name], host)), None)


def _is_same(given: Launch, known: Launch, host: Host) -> bool:
    if given.is_local != known.is_local or given.env.keys() != known.env.keys():
        return False
    given, known = _comparable(given, host), _comparable(known, host)
    return replace(given, args=()) == replace(known, args=()) and is_fixed_form_of(known, given)


def _comparable(launch: Launch, host: Host) -> Launch:
    """With the values of its secrets, and without what probing or the policy's author adds."""

    def revealed(text: str) -> str:
        def value(kind: str, name: str) -> str | None:
            secret = credentials.find(host, "secret", name, None) if kind == "secret" else None
            return secret.open(host).decode() if secret else None

        return PLACEHOLDER.sub(lambda found: value(found[1], found[2]) or found[0], text)

    plain = replace(launch, transport="http", client_features=(), roots=())
    return map_texts(replace(plain, oauth=launch.oauth or OAuth()), revealed)
