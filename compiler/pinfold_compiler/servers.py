"""Servers: how each is started, and what its pin offers."""

from collections.abc import Mapping

import msgspec
from msgspec import Raw, Struct

from pinfold_compiler.findings import Finding, Place, suggest
from pinfold_compiler.globs import is_glob, matching
from pinfold_compiler.model import ServerEntry
from pinfold_compiler.pin_file import pin_name, read_pin
from pinfold_compiler.pooled import pooled_names
from pinfold_compiler.source import Source
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.pin import PIN_VERSION, Listing, Pin
from pinfold_runtime.core.policy import DriftSettings, Launch, OAuth, Server, ToolClass
from pinfold_runtime.core.units import parse_duration
from pinfold_runtime.core.values import Json, encode_sorted

CLASSES: tuple[ToolClass, ...] = ("read", "write", "destructive")

_LOCAL_KEYS = ("command", "args", "env", "cwd", "run_as")
_REMOTE_KEYS = ("url", "transport", "headers", "oauth")
_NO_PIN = Pin(version=PIN_VERSION, launch="", protocol="", listing=Listing())


class ServerSetup(Struct, frozen=True):
    """What is known of a server before it is pinned."""

    launch: Launch
    drift: DriftSettings
    run_as: str | None
    enabled: bool


class Offer(Struct, frozen=True):
    """What rules can select on one server, from both snapshots of its pin."""

    pin: Pin
    tools: frozenset[str]  # disabled ones too
    prompts: frozenset[str]
    classes: dict[str, ToolClass]  # without the disabled tools

    def definitions(self, tool: str) -> list[Json]:
        return [found.tools[tool] for found in self.pin.listings(None) if tool in found.tools]


def server_setup(entry: ServerEntry) -> ServerSetup:
    launch = Launch(
        command=entry.command,
        args=entry.args,
        env=entry.env,
        cwd=entry.cwd,
        url=entry.url,
        transport=entry.transport,
        headers=entry.headers,
        oauth=OAuth(**msgspec.structs.asdict(entry.oauth)) if entry.oauth else None,
        client_features=tuple(sorted(set(entry.client_features))),
        roots=entry.roots,
        protocol=entry.protocol,
    )
    drift = DriftSettings(
        on_drift=entry.on_drift,
        ignore_drift=tuple(sorted(set(entry.ignore_drift))),
        optional_tools=tuple(sorted(set(entry.optional_tools))),
    )
    return ServerSetup(launch, drift, entry.run_as, entry.enabled)


def check_launch(source: Source, name: str) -> None:
    entry, route = source.servers[name], ("servers", name)
    if entry.command is None and entry.url is None:
        help = "add `command:` for a local server, or `url:` for a remote one"
        source.report("missing-key", route, f'"{name}" needs "command" or "url"', help)
        return
    own, foreign = ("url", _LOCAL_KEYS) if entry.command is None else ("command", _REMOTE_KEYS)
    document, written = source.locate(route)
    for key in foreign:
        if (*written, key) in document.nodes:
            message = f'a server with "{own}" takes no "{key}"'
            source.report("conflicting-keys", (*route, key), message, "remove one", key=True)
    if entry.url and not entry.url.lower().startswith(("https://", "http://", "${")):
        source.report("bad-value", (*route, "url"), "this is no URL", "start it with https://")
    if not parse_duration(entry.timeout):
        help = "give calls some time, or remove the key for 24h"
        source.report("bad-value", (*route, "timeout"), "every call would time out", help)


def read_offer(source: Source, name: str) -> Offer | None:
    """None where there is no pin to go by."""
    entry, file = source.servers[name], pin_name(name)
    repin = f"run `pinfold pin {name}`, and review what it writes"
    if file not in source.files:
        if entry.enabled:
            source.report("missing-pin", ("servers", name), f'"{name}" has no pin', repin)
        return None
    try:
        pin = read_pin(source.files[file])
    except PinfoldError as error:
        place = Place(source.shown(file))
        source.findings.append(Finding("malformed-pin", place, error.message, error.help))
        return None
    if entry.enabled and pin.launch != server_setup(entry).launch.digest():
        message = f'"{name}" is started differently than when it was pinned'
        source.report("stale-pin", ("servers", name), message, repin)
    offer = offer_of(pin, entry)
    _check_tool_names(source, name, offer)
    return offer


def offer_of(pin: Pin, entry: ServerEntry) -> Offer:
    classes: dict[str, ToolClass] = {}
    for listing in pin.listings(None):
        for name, tool in listing.tools.items():
            classes[name] = max(classes.get(name, "read"), annotated_class(tool), key=CLASSES.index)
    tools = frozenset(classes)
    kept = sorted(tools - matching(entry.disabled_tools, tools))
    prompts = frozenset(name for listing in pin.listings(None) for name in listing.prompts)
    return Offer(pin, tools, prompts, {t: entry.classes.get(t, classes[t]) for t in kept})


def annotated_class(tool: Json) -> ToolClass:
    """With the protocol's defaults: a tool that says nothing may destroy."""
    hints = tool.get("annotations")
    if not isinstance(hints, dict):
        return "destructive"
    if hints.get("readOnlyHint") is True:
        return "read"
    return "write" if hints.get("destructiveHint") is False else "destructive"


def _check_tool_names(source: Source, name: str, offer: Offer) -> None:
    entry = source.servers[name]
    named: list[tuple[str, str | int, str]] = [("classes", tool, tool) for tool in entry.classes]
    for key in ("disabled_tools", "optional_tools"):
        named += [(key, i, tool) for i, tool in enumerate(getattr(entry, key)) if not is_glob(tool)]
    for key, step, tool in named:
        if tool not in offer.tools:
            message, help = f'{name} has no tool "{tool}"', suggest(tool, offer.tools)
            route = ("servers", name, key, step)
            source.report("unknown-tool", route, message, help, key=key == "classes")


def resolve_servers(source: Source, offers: Mapping[str, Offer]) -> dict[str, Server]:
    renamed = pooled_names({name: offer.tools | offer.prompts for name, offer in offers.items()})
    servers = {}
    for name, entry in sorted(source.servers.items()):
        setup, offer = server_setup(entry), offers.get(name) or offer_of(_NO_PIN, entry)
        servers[name] = Server(
            launch=setup.launch,
            pin=Raw(encode_sorted(offer.pin)),
            classes=offer.classes,
            pooled_names=renamed.get(name, {}),
            description=entry.description,
            enabled=entry.enabled,
            run_as=entry.run_as,
            timeout=parse_duration(entry.timeout),
            recheck=parse_duration(entry.recheck),
            drift=setup.drift,
        )
    return servers
