"""Remote servers on loopback: the official SDK's, and one that each test scripts."""

import asyncio
import contextlib
import json
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field

from tests.support.client import eventually
from tests.support.fake_server import tool


@contextlib.contextmanager
def on_uvicorn(make_app):
    """`make_app` is given the server's address."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(make_app(url), log_level="critical", timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        eventually(lambda: server.started)
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def sdk_server(happened, **settings):
    server = MCPServer("sdk", log_level="CRITICAL", **settings)

    @server.tool()
    def where(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
        return region

    @server.tool()
    async def wait(ctx: Context) -> str:
        await ctx.report_progress(1)
        try:
            await asyncio.sleep(120)
        except asyncio.CancelledError:
            happened.append("cancelled")
            raise
        return "late"

    return server


@dataclass
class Seen:
    verb: str
    path: str
    headers: dict
    message: dict


class Scripted(ThreadingHTTPServer):
    """A legacy server with sessions. `script(http, seen)` goes first, and may answer instead."""

    daemon_threads = True

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.origin = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"
        self.seen = []
        self.sessions = set()
        self.tools = [tool("act")]
        self.script = lambda http, seen: None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def got(self, method="tools/call"):
        return [seen for seen in self.seen if seen.message.get("method") == method]

    def on_call(self, answer):
        self.script = lambda http, seen: (
            seen.message.get("method") == "tools/call" and answer(http, seen)
        )

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def __exit__(self, *failure):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def reply(self, status, body=b"", kind="application/json", **headers):
        self.has_replied = True
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def hang_up(self):
        self.has_replied = self.close_connection = True

    def _handle(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(self.command, self.path, headers, json.loads(body or "{}"))
        self.server.seen.append(seen)
        self.has_replied = False
        self.server.script(self, seen)
        if not self.has_replied:
            self._answer(seen)

    do_GET = do_POST = do_DELETE = _handle

    def _answer(self, seen):
        server, method = self.server, seen.message.get("method")
        answer = {"jsonrpc": "2.0", "id": seen.message.get("id")}
        if method == "initialize":
            server.sessions.add(session := f"session-{len(server.seen)}")
            hello = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
            self.reply(200, {**answer, "result": hello}, mcp_session_id=session)
        elif seen.headers.get("mcp-session-id") not in server.sessions:
            self.reply(404 if "mcp-session-id" in seen.headers else 400)
        elif seen.verb != "POST":
            self.reply(405)
        elif method == "tools/list":
            self.reply(200, {**answer, "result": {"tools": server.tools}})
        elif method == "tools/call":
            content = [{"type": "text", "text": json.dumps(seen.headers)}]
            self.reply(200, {**answer, "result": {"content": content}})
        else:
            self.reply(202)

    def log_message(self, *ignored):
        pass
