"""One host with one server, whose calls wait; and a receiver for its webhook."""

import json
import threading
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pinfold_runtime.host.approvals.actors import admin_with, host_account, key_digest
from pinfold_runtime.host.approvals.queue import Queue
from pinfold_runtime.host.approvals.voting import vote
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal.query import Filter, Reader
from tests.support.client import eventually
from tests.support.deployment import deploy, grant


def key_of(name):
    return f"key-of-{name}"


def admins(**roles):
    return {n: {"role": role, "keys": [key_digest(key_of(n))]} for n, role in roles.items()}


class Scene:
    def __init__(self, pinfold, server, run):
        self.pinfold, self.server, self.run = pinfold, server, run

    @cached_property
    def host(self):
        return Host(self.pinfold.state)

    @property
    def queue(self):
        return Queue(self.host)

    def deploy(self, mode="approve", rule=None, entry=None, **sections):
        sections.setdefault("grants", {"ask": grant("s", mode, **(rule or {}))})
        servers = {"s": self.server.entry | (entry or {})}
        self.policy = deploy(self.pinfold, servers, **sections)

    def waiting(self, count=1):
        eventually(lambda: len(self.queue.waiting()) == count)
        return self.queue.with_arguments(self.queue.waiting())

    def vote(self, id, approves=True, by=None):
        actor = admin_with(self.policy, key_digest(key_of(by))) if by else host_account()
        return vote(self.queue, id, actor, approves)

    def approve_next(self, by=None):
        return self.vote(self.waiting()[0].id, by=by)

    def records(self, **where):
        return list(Reader(self.host).records(Filter(**where)))

    def sent(self):
        return [message["params"]["arguments"] for message in self.server.received()]


class WebhookSink(ThreadingHTTPServer):
    """`statuses` are answered first, then 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Receiver)
        self.url = f"http://localhost:{self.server_port}/hooks/s3cr3t-path"
        self.messages, self.statuses = [], []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *failure):
        self.shutdown()
        self.server_close()

    def events(self, event):
        return [message for message in self.messages if message["event"] == event]


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status == 200:
            self.server.messages.append(message)
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
