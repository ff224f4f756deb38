"""The policy files as people write them. `schemas/policy.schema.json` is made from this."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from pinfold_runtime.core.policy import ClientFeature, Mode, Right, ToolClass
from pinfold_runtime.wire.protocol import VERSIONS

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,127}$"
SERVER_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
KEY_PATTERN = r"^sha256:[0-9a-f]{64}$"


def doc(description: str, **constraints: Any) -> Meta:
    return Meta(description=description, **constraints)


Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
ServerName = Annotated[str, Meta(pattern=SERVER_NAME_PATTERN)]
Text = Annotated[str, Meta(min_length=1)]
Texts = tuple[Text, ...]
Selector = Annotated[Texts, Meta(min_length=1)]
Duration = Annotated[str, Meta(extra_json_schema={"format": "pinfold-duration"})]
Size = Annotated[str, Meta(extra_json_schema={"format": "pinfold-size"})]
Moment = Annotated[str, Meta(extra_json_schema={"format": "pinfold-moment"})]
Description = Annotated[str, doc("What this is for, in a sentence.")]
Keys = Annotated[
    tuple[Annotated[str, Meta(pattern=KEY_PATTERN)], ...],
    doc("Digests of bearer keys, as `sha256:HEX`. Several allow rotation."),
]
GrantMode = Literal["allow", "confirm", "approve"]


class Entry(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class OAuthEntry(Entry, frozen=True, kw_only=True):
    grant: Annotated[
        Literal["authorization_code", "client_credentials"],
        doc("Whether a person signs in, or a machine."),
    ] = "authorization_code"
    client_id: Annotated[Text | None, doc("A client registered in advance.")] = None
    client_secret: Annotated[Text | None, doc("Its secret, as `${secret:NAME}`.")] = None
    scopes: Annotated[Texts, doc("The scopes to ask for.")] = ()
    callback_port: Annotated[
        Annotated[int, Meta(ge=1, le=65535)] | None, doc("The loopback port for the redirect.")
    ] = None


class ServerEntry(Entry, frozen=True, kw_only=True):
    """An MCP server: a local `command` or a remote `url`."""

    description: Description = ""
    command: Annotated[Text | None, doc("The program that starts a local server.")] = None
    args: Annotated[tuple[str, ...], doc("The program's arguments.")] = ()
    env: Annotated[dict[str, str], doc("Added to the program's minimal environment.")] = {}
    cwd: Annotated[Text | None, doc("The folder that the program starts in.")] = None
    run_as: Annotated[Text | None, doc("The system account that the program runs under.")] = None
    url: Annotated[Text | None, doc("The address of a remote server.")] = None
    transport: Annotated[Literal["http", "sse"], doc("Streamable HTTP, or older SSE.")] = "http"
    headers: Annotated[dict[str, str], doc("Sent with every request.")] = {}
    oauth: Annotated[OAuthEntry | None, doc("How to sign in to a remote server.")] = None
    protocol: Annotated[
        Annotated[str, Meta(extra_json_schema={"enum": list(VERSIONS)})] | None,
        doc("The protocol version to speak. Default: the newest that the server has."),
    ] = None
    enabled: Annotated[bool, doc("False switches the server off and keeps its rules.")] = True
    timeout: Annotated[Duration, doc("How long one call may run.")] = "24h"
    classes: Annotated[dict[str, ToolClass], doc("Overrides the class of a tool.")] = {}
    disabled_tools: Annotated[Texts, doc("Names or globs of tools that nobody gets.")] = ()
    client_features: Annotated[
        tuple[ClientFeature, ...], doc("The client capabilities that the server is told of.")
    ] = ()
    roots: Annotated[Texts, doc("The roots that the server is given, whoever connects.")] = ()
    on_drift: Annotated[
        Literal["server", "tool"], doc("Quarantine the whole server, or only changed tools.")
    ] = "server"
    ignore_drift: Annotated[Texts, doc("Dotted paths in the listing that may vary.")] = ()
    optional_tools: Annotated[Texts, doc("Names or globs of tools that may be absent.")] = ()
    recheck: Annotated[Duration, doc("How old the last drift check may be at a call.")] = "60s"


class ToolSearchEntry(Entry, frozen=True, kw_only=True):
    above: Annotated[int, doc("The most tools that are listed outright.", ge=0, le=10**9)]


class ResultsEntry(Entry, frozen=True, kw_only=True):
    shorten_above: Annotated[Size | None, doc("Longer text is cut, and kept for paging.")] = None
    save_files: Annotated[bool, doc("Keep the images and files that tools return.")] = False
    quota: Annotated[Size, doc("The most that is kept for one agent.")] = "256MiB"
    keep: Annotated[Duration, doc("How long it is kept.")] = "7d"


class CallerEntry(Entry, frozen=True, kw_only=True):
    description: Description = ""
    tool_search: Annotated[
        ToolSearchEntry | None, doc("Offer a large toolset as a search tool and a call tool.")
    ] = None
    results: Annotated[ResultsEntry | None, doc("What happens to big results.")] = None
    may_request: Annotated[bool | None, doc("Offer a tool that asks for more access.")] = None


class AudienceEntry(CallerEntry, frozen=True, kw_only=True):
    """A group of callers."""

    default_mode: Annotated[
        GrantMode | None, doc("The mode that `pinfold grant` writes when none is given.")
    ] = None


class AgentEntry(CallerEntry, frozen=True, kw_only=True):
    """One named caller."""

    audiences: Annotated[Texts, doc("The audiences that the agent belongs to.")] = ()
    keys: Keys = ()
    interactive: Annotated[bool, doc("A person is at the client and can confirm calls.")] = False
    unattended: Annotated[bool, doc("A call that would wait is refused at once.")] = False


class RuleEntry(Entry, frozen=True, kw_only=True):
    to: Annotated[Selector | None, doc("Audiences or agents.")] = None
    server: Annotated[Selector | None, doc("Servers, by name.")] = None
    tools: Annotated[Selector | None, doc("Tools, by name or glob.")] = None
    classes: Annotated[
        Annotated[tuple[ToolClass, ...], Meta(min_length=1)] | None, doc("Tools, by class.")
    ] = field(default=None, name="class")
    prompts: Annotated[Selector | None, doc("Prompts, by name or glob.")] = None
    resources: Annotated[Selector | None, doc("Resources, by URI; `*` is any text.")] = None
    excepted: Annotated[Texts, doc("Tools, prompts or URIs to leave out.")] = field(
        default=(), name="except"
    )
    when: Annotated[
        str | None, doc("A CEL condition over `args`, `agent`, `tool`, `host` and `now`.")
    ] = None
    reason: Annotated[str, doc("Why the rule exists. The agent and the approver see it.")] = ""
    approvers: Annotated[Texts, doc("The admins, one of whom must approve.")] = ()
    remember: Annotated[Duration, doc("How long one yes covers further calls.")] = "0s"


class GrantEntry(RuleEntry, frozen=True, kw_only=True):
    """Opens access. Needs one of `tools`, `class`, `prompts` or `resources`."""

    to: Annotated[Selector, doc("Audiences or agents.")] = field()
    server: Annotated[Selector, doc("Servers, by name.")] = field()
    mode: Annotated[GrantMode, doc("Pass the call, ask at the client, or hold for an approver.")]
    expires: Annotated[Moment | None, doc("The last day (UTC) on which the grant holds.")] = None


class GuardrailEntry(RuleEntry, frozen=True, kw_only=True):
    """Only ever tightens. A selector that is left out means all."""

    mode: Annotated[
        Literal["confirm", "approve", "deny"],
        doc("Ask at the client, hold for an approver, or refuse."),
    ]


class HostEntry(Entry, frozen=True, kw_only=True):
    home: Annotated[Text | None, doc("The value of `host.home`.")] = None
    workspace: Annotated[Text | None, doc("The value of `host.workspace`.")] = None


class CaseEntry(Entry, frozen=True, kw_only=True):
    """One call and the decision that it must get. Needs one of `tool`, `prompt` or `resource`."""

    description: Description = ""
    caller: Annotated[Text, doc("The audience or agent that calls.")] = field(name="as")
    server: Annotated[Text, doc("The server that is called.")]
    tool: Annotated[Text | None, doc("The tool that is called.")] = None
    prompt: Annotated[Text | None, doc("The prompt that is fetched.")] = None
    resource: Annotated[Text | None, doc("The URI that is read.")] = None
    args: Annotated[dict[str, Any], doc("The call's arguments.")] = {}
    at: Annotated[Moment | None, doc("When the call is made. Without it nothing expires.")] = None
    host: Annotated[HostEntry | None, doc("What conditions see as `host`.")] = None
    expect: Annotated[Mode, doc("The decision that the call must get.")]
    rule: Annotated[Text | None, doc("The rule that must decide.")] = None


class AdminEntry(Entry, frozen=True, kw_only=True):
    """A person who may use the console."""

    role: Annotated[
        Literal["viewer", "operator", "owner"],
        doc("A viewer reads, an operator approves and holds, an owner also releases and prunes."),
    ]
    keys: Keys = ()
    accounts: Annotated[Texts, doc("The system accounts that are this person.")] = ()


class IssuerEntry(Entry, frozen=True, kw_only=True):
    """An OIDC issuer whose tokens `pinfold serve` accepts."""

    url: Annotated[Text, doc("The issuer, exactly as in a token's `iss`.")]
    client_id: Annotated[Text, doc("What a token's `aud` must hold.")]
    claim: Annotated[Text, doc("The claim that decides the audiences.")] = "groups"
    audiences: Annotated[dict[str, Texts], doc("Audiences, by value of the claim.")] = {}
    interactive: Annotated[bool, doc("Tokens belong to people, who can confirm calls.")] = False


class FolderEntry(Entry, frozen=True, kw_only=True):
    """Rights to folders, through the built-in server `files`."""

    to: Annotated[Selector, doc("Audiences or agents.")]
    paths: Annotated[
        dict[str, tuple[Right, ...]],
        doc("Rights by absolute path. The most specific path wins; `[]` carves a folder out."),
    ]


class WorkflowEntry(Entry, frozen=True, kw_only=True):
    """What an unattended job may use."""

    agent: Annotated[Text, doc("The agent that the job runs as.")]
    servers: Annotated[Selector, doc("The servers that its grants are cut down to.")]


class ScopeEntry(Entry, frozen=True, kw_only=True):
    """What the files under one path may touch. A key that is left out sets no limit."""

    servers: Annotated[Texts | None, doc("Names or globs of servers.")] = None
    audiences: Annotated[Texts | None, doc("Names or globs of audiences and agents.")] = None


class PolicyFile(Entry, frozen=True, kw_only=True):
    """A Pinfold policy file. All files under the policy folder are merged."""

    version: Annotated[Literal[1] | None, doc("The format's version. Give it once.")] = None
    name: Annotated[Name | None, doc("The name that hosts trust signers for. Give it once.")] = None
    scopes: Annotated[dict[Text, ScopeEntry], doc("Limits by path; only in pinfold.yaml.")] = {}
    servers: Annotated[dict[ServerName, ServerEntry], doc("MCP servers, by name.")] = {}
    audiences: Annotated[dict[Name, AudienceEntry], doc("Groups of callers, by name.")] = {}
    agents: Annotated[dict[Name, AgentEntry], doc("Named callers.")] = {}
    grants: Annotated[dict[Name, GrantEntry], doc("Rules that open access, by name.")] = {}
    guardrails: Annotated[dict[Name, GuardrailEntry], doc("Rules that tighten, by name.")] = {}
    tests: Annotated[dict[Text, CaseEntry], doc("Calls and their decisions, by name.")] = {}
    admins: Annotated[dict[Name, AdminEntry], doc("Users of the console, by name.")] = {}
    issuers: Annotated[dict[Name, IssuerEntry], doc("OIDC issuers, by name.")] = {}
    folders: Annotated[dict[Name, FolderEntry], doc("Rights to folders, by name.")] = {}
    workflows: Annotated[dict[Name, WorkflowEntry], doc("Unattended jobs, by name.")] = {}
