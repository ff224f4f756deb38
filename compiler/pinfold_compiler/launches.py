"""How servers are started: secrets in git, placeholders and plain HTTP."""

import re
from collections.abc import Iterator
from ipaddress import ip_address

from msgspec.structs import replace

from pinfold_compiler.document import Route
from pinfold_compiler.findings import Finding
from pinfold_compiler.model import ServerEntry
from pinfold_compiler.source import Source
from pinfold_runtime.core.urls import url_host
from pinfold_runtime.host.placeholders import PLACEHOLDER
from pinfold_runtime.host.redaction import HIDDEN, Redactor

_REFERENCE = re.compile(r"\$\{[^}]*\}|\$[A-Z_]{2,}\b")
# Settings whose names sound secret: switches, small numbers, and files that hold the secret.
_HARMLESS = re.compile(
    r"(?i)(?:-[\w-]+=|[a-z0-9]+_\w*=|[a-z]+=(?!$))?"  # a name, but not base64 with its padding
    r"(?:|true|false|none|[0-9]{1,5}|(?:~|\.*)/[\w.-]+/?[\w./-]*)"
)
# A name such as STRIPE_KEY or PROJECT_KEY tells only together with a value that looks random.
_KEY_NAME = re.compile(r"(?i)(?<!public)(?<!publishable)[-_](?:key|pat)$")
_RANDOM_RUN = re.compile(r"(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{16}")
_MAX_KEY_CHARS = 200
_FILLED = "FILLED0ON0THE0HOST"
_MISSPELT_PLACEHOLDER = re.compile(r"\$\{\s*[A-Za-z]+\s*[:.](?![-=?+0-9])[^}]*\}?")


def launch_texts(entry: ServerEntry) -> Iterator[tuple[Route, str, str]]:
    """Each text that is filled in on the host, with its route and the name that it goes by."""
    for key in ("command", "cwd", "url"):
        if text := getattr(entry, key):
            yield (key,), "", text
    for index, (flag, text) in enumerate(zip(("", *entry.args), entry.args, strict=False)):
        is_value = flag.startswith("--") and "=" not in flag and not text.startswith("-")
        yield ("args", index), flag if is_value else "", text
    for key in ("env", "headers"):
        yield from (((key, name), name, text) for name, text in getattr(entry, key).items())
    yield from ((("roots", index), "", text) for index, text in enumerate(entry.roots))
    for key in ("client_id", "client_secret"):
        if text := getattr(entry.oauth, key, None):
            yield ("oauth", key), key, text


def check_texts(source: Source) -> None:
    redactor = Redactor()
    for name, entry in source.servers.items():
        for steps, label, text in launch_texts(entry):
            route = ("servers", name, *steps)
            _check_placeholders(source, route, text)
            if holds_secret(redactor, label, text):
                help = (
                    f"write ${{secret:{name}}} here, and store it with `pinfold secret set {name}`;"
                    " if it was ever committed, replace it"
                )
                place = replace(source.place(route), text="")
                message = f"{'.'.join(map(str, steps))} of {name} holds a secret"
                source.findings.append(Finding("literal-secret", place, message, help))


def holds_secret(redactor: Redactor, label: str, text: str) -> bool:
    """Whether the text is a key, or the journal would hide a part that is no placeholder."""
    filled = _REFERENCE.sub(_FILLED, text)
    if _HARMLESS.fullmatch(filled) and (len(filled) < 30 or filled.count("/") > 1 or "." in filled):
        return False
    hidden = redactor.text(filled)
    if _FILLED not in filled:
        is_key = bool(_KEY_NAME.search(label) and _RANDOM_RUN.search(text[:_MAX_KEY_CHARS]))
        return hidden != filled or redactor.is_telling(label) or is_key
    return hidden.count(HIDDEN) > filled.count(_FILLED) - hidden.count(_FILLED)


def _check_placeholders(source: Source, route: Route, text: str) -> None:
    help = "write ${secret:NAME}, ${env:NAME} or ${host:home}"
    is_whole = re.fullmatch(r"(?:\w+ )?\$\{\w+\}", text)  # a shell might fill in a part of a text
    wrong = [f for f in PLACEHOLDER.finditer(text) if f[1] == "host" and f[2] != "home"]
    wrong += _MISSPELT_PLACEHOLDER.finditer(PLACEHOLDER.sub("", text))
    if wrong or is_whole:
        message = f"nothing fills in {wrong[0][0] if wrong else text}"
        source.report("bad-placeholder", route, message, help)


def is_plain_remote(url: str) -> bool:
    """Whether the URL is unencrypted and leaves this machine."""
    if not url.lower().startswith("http://"):
        return False
    try:
        host = url_host(re.sub(r":\$\{[^}]*\}", "", url, count=1))
        return host.rpartition(".")[2] != "localhost" and not ip_address(host).is_loopback
    except ValueError:
        return True
