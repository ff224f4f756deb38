"""Web servers on loopback, and one publisher that misbehaves on request."""

import hashlib
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Request(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.owner.requests.append(self)
        with suppress(OSError):
            self.server.owner.answer(self)

    do_HEAD = do_POST = do_PUT = do_GET

    def reply(self, status, body=b"", **headers):
        self.status = status
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Loopback:
    def __init__(self, tls=None):
        self.requests = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Request)
        self._server.owner = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Publisher(Loopback):
    def __init__(self, tls=None):
        super().__init__(tls)
        self.url = f"{self.origin}/policy/bundle.pinfold"
        self.bundle = None
        self.fault = None  # answers in its place
        self.wants = None  # an Authorization header

    def answer(self, request):
        etag = self.bundle and f'"{hashlib.sha256(self.bundle).hexdigest()}"'
        if self.fault:
            self.fault(request)
        elif self.wants and request.headers["Authorization"] != self.wants:
            request.reply(401)
        elif request.command == "PUT" and request.headers["If-Match"] != etag:
            request.reply(412)
        elif request.command == "PUT":
            self.bundle = request.body
            request.reply(201)
        elif self.bundle is None:
            request.reply(404)
        elif request.headers["If-None-Match"] == etag:
            request.reply(304)
        else:
            request.reply(200, self.bundle, ETag=etag)


def login_page(request):
    request.reply(200, b"\n<!doctype html><title>Sign in to the hotel's network</title>")


def cut_download(request):
    request.reply(200, b"PK\x03\x04", Content_Length=9999)


def outage(request):
    request.reply(503)


def endless(request):
    request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
    while True:
        request.wfile.write(bytes(1 << 20))


def trickle(request):
    request.wfile.write(b"HTTP/1.0 200 OK\r\nX-Slow: ")
    while True:
        request.wfile.write(b"x")
        time.sleep(0.05)


def circle(request):
    request.reply(302, Location=request.path)
