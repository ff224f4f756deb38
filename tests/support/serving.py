"""A running `pinfold serve`, and a bare HTTP client that says exactly what a test means."""

import itertools
import json
import re
import subprocess
import threading

import httpx

from pinfold_runtime.core.values import sha256
from tests.support.cli import PINFOLD
from tests.support.client import META, MODERN, PATIENCE, eventually

LEGACY = "2025-11-25"


def agent(*keys, audiences=("team",), **settings):
    """An entry under `agents` that these keys open."""
    return {"audiences": list(audiences), "keys": [sha256(k.encode()) for k in keys], **settings}


def messages_in(response):
    if response.headers.get("content-type", "").startswith("text/event-stream"):
        return (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))
    return iter([json.loads(response.read())] if response.read() else [])


class Serve:
    def __init__(self, pinfold, *options, listen="127.0.0.1:0", env=None):
        self._log = pinfold.cwd.parent / f"serve-{id(self)}.log"
        self._agents = []
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [PINFOLD, "serve", "--listen", listen, *map(str, options)],
                cwd=pinfold.cwd,
                env={**pinfold.env, **(env or {})},
                stdin=subprocess.DEVNULL,
                stderr=log,
            )
        eventually(lambda: "serving " in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.url, self.address = re.search(r"serving (https?://([^/]+))", self.log).groups()

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.close()

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8")

    def get(self, path, **headers):
        return httpx.get(self.url + path, headers=headers, trust_env=False, verify=False)

    def agent(self, key, path="/mcp/s", **options):
        self._agents.append(Agent(self.url + path, key, **options))
        return self._agents[-1]

    def close(self):
        for each in self._agents:
            each.http.close()
        self.process.terminate()
        self.process.wait(PATIENCE)
        assert "Traceback" not in self.log, self.log


class Agent:
    """A legacy one shakes hands at once, unless `greet` is false."""

    def __init__(self, url, key, version=LEGACY, capabilities=None, greet=True, verify=False):
        self.url, self.version = url, version
        self.capabilities = capabilities or {}
        self.headers = {"accept": "application/json, text/event-stream"}
        if key:
            self.headers["authorization"] = f"Bearer {key}"
        self.http = httpx.Client(timeout=PATIENCE, trust_env=False, verify=verify)
        self._ids = itertools.count(1)
        if greet and version != MODERN:
            greeting = self.initialize()
            assert greeting.status_code == 200, greeting.text
            self.headers["mcp-session-id"] = greeting.headers["mcp-session-id"]
            self.headers["mcp-protocol-version"] = version
            assert self.notify("notifications/initialized").status_code == 202

    def initialize(self, **headers):
        hello = {"protocolVersion": self.version, "capabilities": self.capabilities}
        hello["clientInfo"] = {"name": "test", "version": "1"}
        return self.post(self.message("initialize", hello), headers)

    def message(self, method, params=None, id=None):
        params = dict(params or {})
        if self.version == MODERN:
            ours = {
                META + "protocolVersion": MODERN,
                META + "clientCapabilities": self.capabilities,
            }
            params["_meta"] = {**ours, **params.get("_meta", {})}
        return {"jsonrpc": "2.0", "id": id or next(self._ids), "method": method, "params": params}

    def calling(self, tool, /, id=None, **arguments):
        return self.message("tools/call", {"name": tool, "arguments": arguments}, id)

    def post(self, message, headers=None, stream=False):
        """A header set to None is left out."""
        usual = dict(self.headers)
        if self.version == MODERN and isinstance(message, dict):
            usual |= {"mcp-protocol-version": MODERN, "mcp-method": message.get("method")}
            usual["mcp-name"] = message.get("params", {}).get("name")
        sent = {k: v for k, v in (usual | (headers or {})).items() if v is not None}
        request = self.http.build_request("POST", self.url, json=message, headers=sent)
        return self.http.send(request, stream=stream)

    def notify(self, method, **params):
        return self.post({"jsonrpc": "2.0", "method": method, "params": params})

    def request(self, method, params=None):
        return list(messages_in(self.post(self.message(method, params))))[-1]

    def call(self, tool, /, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments})

    def tools(self):
        return [tool["name"] for tool in self.request("tools/list")["result"]["tools"]]

    def start(self, message):
        return Stream(lambda: self.post(message, stream=True))

    def listen(self):
        """Open the stream on which this generation hears of changed tools."""
        if self.version == MODERN:
            wanted = {"notifications": {"toolsListChanged": True}}
            stream = self.start(self.message("subscriptions/listen", wanted))
            stream.wait_for("notifications/subscriptions/acknowledged")
            return stream
        request = self.http.build_request("GET", self.url, headers=self.headers)
        stream = Stream(lambda: self.http.send(request, stream=True))
        assert eventually(lambda: stream.response).status_code == 200
        return stream


class Stream:
    """A response that is read in the background."""

    def __init__(self, send):
        self.response = None
        self.messages = []
        self.has_ended = False
        threading.Thread(target=self._read, args=(send,), daemon=True).start()

    def wait_for(self, method):
        return eventually(lambda: next((m for m in self.messages if m.get("method") == method), 0))

    def wait_for_end(self):
        eventually(lambda: self.has_ended)
        return self

    def _read(self, send):
        try:
            self.response = send()
            for message in messages_in(self.response):
                self.messages.append(message)
        except (httpx.HTTPError, httpx.StreamError):
            pass  # the test has closed its client, or killed the server
        finally:
            self.has_ended = True
