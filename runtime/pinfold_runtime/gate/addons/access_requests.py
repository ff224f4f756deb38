"""`may_request`: a tool that asks people for more access, and grants none."""

import asyncio
import re

from pinfold_runtime.core.urls import url_host
from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.addons import Proceed
from pinfold_runtime.gate.addons.own_tool import OwnTool, note
from pinfold_runtime.gate.refusals import Refusal
from pinfold_runtime.gate.request import Request
from pinfold_runtime.host.access_requests import AccessRequests, Wish
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.redaction import Redactor
from pinfold_runtime.host.secrets import known_values
from pinfold_runtime.wire.messages import Result, text_result

ASK = OwnTool(
    "pinfold_request_access",
    "write",
    "Ask the people who keep your policy for a tool, for a whole server, or for a new server by "
    "its URL. It grants nothing, and the answer may take days. Never include a credential.",
    {"reason": {"type": "string", "maxLength": 1000, "description": "What you need it for."}},
    {
        "server": {"type": "string", "maxLength": 64, "description": "The server's name."},
        "tool": {"type": "string", "maxLength": 128, "description": "One of its tools."},
        "url": {"type": "string", "maxLength": 300, "description": "A new MCP server's address."},
    },
)
# These go into YAML, a branch and a commit, so they hold no glob, placeholder or markup.
_NAME = re.compile(r"(?:[A-Za-z0-9][A-Za-z0-9_.-]*)?")
_TOOL = re.compile(r"(?:[A-Za-z0-9_][A-Za-z0-9_./-]*)?")
_URL = re.compile(r"https?://[A-Za-z0-9.:\[\]-]+(?:/[A-Za-z0-9_.~/%@+-]*)?")


class AskForAccess:
    def tools(self, listed: list[Json]) -> list[Json]:
        return ASK.added_to(listed)

    async def call(self, request: Request, proceed: Proceed, name: str, arguments: Json) -> Result:
        if name != ASK.name:
            return await proceed(name, arguments)
        session = request.session
        try:
            ASK.check(arguments)
            wish = _wish(arguments, session.scope.server)
            id, is_new = await asyncio.to_thread(
                _file, session.enforcer.host, session.tenant.name, wish
            )
        except Refusal:
            # Neither the arguments nor the refusal is journalled: either may quote a credential.
            note(request, "request", "refused", name=ASK.name)
            raise
        if is_new:
            note(request, "request", "filed", name=ASK.name, arguments=arguments, detail={"id": id})
        # The answer is the same whether or not the server or tool exists.
        state = "is filed" if is_new else "already asks for that"
        return text_result(
            f"Request {id} {state}. Nothing is granted until a person accepts it and the changed "
            "policy is deployed. Tell the user, and go on with what you have."
        )


def _wish(arguments: Json, own_server: str | None) -> Wish:
    server, tool, url = (arguments.get(key, "").strip() for key in ("server", "tool", "url"))
    if tool and not server and not url:
        server, tool = (own_server, tool) if own_server else tool.partition("__")[::2]
        if not tool:
            raise Refusal("Give the `server` that has this tool.")
    if not arguments["reason"].strip():
        raise Refusal("Give a `reason`.")
    if not server and not url:
        raise Refusal("Give a `server`, with or without a `tool`, or the `url` of a new server.")
    if not _NAME.fullmatch(server) or not _TOOL.fullmatch(tool):
        raise Refusal("`server` and `tool` take one plain name each.")
    if url and not _is_plain(url):
        raise Refusal("`url` must be an http(s) address with no user, password, query or fragment.")
    return Wish(server.lower(), tool.removeprefix(f"{server}__"), url, arguments["reason"].strip())


def _is_plain(url: str) -> bool:
    try:
        return bool(_URL.fullmatch(url) and url_host(url))
    except ValueError:
        return False


def _file(host: Host, caller: str, wish: Wish) -> tuple[str, bool]:
    redactor = Redactor(known_values(host))
    if any(redactor.text(text) != text for text in (wish.server, wish.tool, wish.url, wish.reason)):
        raise Refusal("That seems to hold a credential, so it was not filed. Ask without it.")
    return AccessRequests(host).file(caller, wish)
