"""`policy.json`: the compiled policy that a bundle carries.

Globs and classes are already expanded. Times are Unix seconds, durations seconds, sizes bytes.
An unknown key is refused, so that an old host never ignores a restriction that it cannot read.
"""

from typing import Literal

import msgspec
from msgspec import Raw, Struct

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.pin import Pin
from pinfold_runtime.core.values import digest, encode_sorted

POLICY_VERSION = 1

Mode = Literal["allow", "confirm", "approve", "deny"]
ToolClass = Literal["read", "write", "destructive"]
ClientFeature = Literal["elicitation", "sampling", "roots", "tasks"]
Right = Literal["read", "write", "edit", "delete"]

STRICTNESS: dict[Mode, int] = {"allow": 0, "confirm": 1, "approve": 2, "deny": 3}


class Part(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """Base of every object in the format."""


class OAuth(Part, kw_only=True, frozen=True):
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    client_id: str | None = None
    client_secret: str | None = None
    scopes: tuple[str, ...] = ()
    callback_port: int | None = None


class Launch(Part, kw_only=True, frozen=True):
    """How a server is started or reached, and which client it sees. Placeholders are unfilled."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    transport: Literal["http", "sse"] = "http"
    headers: dict[str, str] = {}
    oauth: OAuth | None = None
    builtin: str | None = None
    protocol: str | None = None  # the only version to speak to it
    client_features: tuple[ClientFeature, ...] = ()
    roots: tuple[str, ...] = ()

    @property
    def is_local(self) -> bool:
        return self.url is None

    def digest(self) -> str:
        return digest(self)


class DriftSettings(Part, kw_only=True, frozen=True):
    on_drift: Literal["server", "tool"] = "server"
    ignore_drift: tuple[str, ...] = ()
    optional_tools: tuple[str, ...] = ()  # names or globs


class Server(Part, kw_only=True, frozen=True):
    launch: Launch
    pin: Raw  # left encoded, so that an enforcer parses only the pins that it serves
    classes: dict[str, ToolClass] = {}  # every pinned tool that is not disabled
    # Pooled names that differ from `server__name`, by tool or prompt name.
    pooled_names: dict[str, str] = {}
    description: str = ""
    enabled: bool = True
    run_as: str | None = None
    timeout: float = 86_400
    recheck: float = 60
    drift: DriftSettings = DriftSettings()

    def read_pin(self) -> Pin:
        return msgspec.json.decode(self.pin, type=Pin)


class Rule(Part, kw_only=True, frozen=True):
    """A grant or a guardrail. The three selections are keyed by server."""

    mode: Mode
    to: tuple[str, ...] | None = None  # None selects everyone
    tools: dict[str, tuple[str, ...]] = {}
    prompts: dict[str, tuple[str, ...]] = {}
    resources: dict[str, tuple[str, ...]] = {}  # URI globs
    except_resources: tuple[str, ...] = ()
    when: str | None = None
    reason: str = ""
    expires: int | None = None
    approvers: tuple[str, ...] = ()  # admins, any one of whom satisfies this rule
    remember: float = 0


class ToolSearch(Part, kw_only=True, frozen=True):
    above: int


class Results(Part, kw_only=True, frozen=True):
    shorten_above: int | None = None
    save_files: bool = False
    quota: int = 256 << 20
    keep: float = 7 * 86_400


class Audience(Part, kw_only=True, frozen=True):
    description: str = ""
    tool_search: ToolSearch | None = None
    results: Results | None = None
    may_request: bool | None = None


class Agent(Audience, kw_only=True, frozen=True):
    """An agent's own settings come before those of its audiences."""

    audiences: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()  # `sha256:` digests of its bearer keys
    interactive: bool = False
    unattended: bool = False


class Admin(Part, kw_only=True, frozen=True):
    role: Literal["viewer", "operator", "owner"]
    keys: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()  # the system accounts that are this person


class Issuer(Part, kw_only=True, frozen=True):
    """An OIDC issuer whose tokens `serve` accepts."""

    url: str
    client_id: str  # what a token's `aud` must hold
    claim: str = "groups"
    audiences: dict[str, tuple[str, ...]] = {}  # by value of the claim
    interactive: bool = False


class Folder(Part, kw_only=True, frozen=True):
    to: tuple[str, ...]
    paths: dict[str, tuple[Right, ...]]


class Workflow(Part, kw_only=True, frozen=True):
    agent: str
    servers: tuple[str, ...]


class Policy(Part, kw_only=True, frozen=True):
    version: int
    name: str
    servers: dict[str, Server] = {}  # by lower-case name
    audiences: dict[str, Audience] = {}
    agents: dict[str, Agent] = {}
    grants: dict[str, Rule] = {}
    guardrails: dict[str, Rule] = {}
    admins: dict[str, Admin] = {}
    issuers: dict[str, Issuer] = {}
    folders: dict[str, Folder] = {}
    workflows: dict[str, Workflow] = {}

    def pooled_name(self, server: str, name: str) -> str:
        return self.servers[server].pooled_names.get(name) or f"{server}__{name}"


def encode_policy(policy: Policy) -> bytes:
    return encode_sorted(policy)


def decode_policy(data: bytes) -> Policy:
    """Parse `policy.json`. Call this only on bytes whose signature has been checked."""
    upgrade = "upgrade Pinfold on this host, or build the bundle with this host's version"
    try:
        policy = msgspec.json.decode(data, type=Policy)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise PinfoldError(f"the bundle's policy cannot be read: {error}", upgrade) from None
    if policy.version != POLICY_VERSION:
        raise PinfoldError(f"the bundle's policy has format version {policy.version}", upgrade)
    return policy
