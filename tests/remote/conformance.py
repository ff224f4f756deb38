"""The official conformance suite, and the reference server that the Python SDK runs it against."""

import contextlib
import json
import re
import socket
import socketserver
import subprocess
import sys
import tarfile
import threading
from importlib.metadata import version

from tests.support import tools
from tests.support.client import eventually
from tests.support.stores import free_port

SUITE = "@modelcontextprotocol/conformance@0.2.0-alpha.12"
SDK = f"mcp=={version('mcp')}"

_REQUEST_LINE = re.compile(rb"\A(?:GET|POST|DELETE) \S+ HTTP/1\.1\r\n")


def failures(url, folder, *options):
    """For each scenario that ran, its checks that failed and why."""
    program = tools.node_modules(SUITE) / "@modelcontextprotocol/conformance/dist/index.js"
    command = [tools.node(), program, "server", "--url", url, "-o", folder, *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    found = {}
    for report in folder.glob("*/checks.json"):
        scenario = re.fullmatch(r"server-(.*)-\d{4}-\d\d-\d\dT.*", report.parent.name)[1]
        checks = json.loads(report.read_text(encoding="utf-8"))
        found[scenario] = {
            c["id"]: c.get("errorMessage") for c in checks if c["status"] == "FAILURE"
        }
    assert found, done.stdout + done.stderr
    return found


@contextlib.contextmanager
def reference_server():
    port = free_port()
    command = [sys.executable, _reference_source(), "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _reference_source():
    """It is published only within the SDK's source archive."""

    def install(folder):
        pip = tools.python_program("pip", "pip")
        download = [pip, "download", "-q", "--no-deps", "--no-binary", "mcp", "-d", folder, SDK]
        subprocess.run(download, check=True)
        with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
            name = next(n for n in archive.getnames() if n.endswith("everything_server/server.py"))
            (folder / "reference.py").write_bytes(archive.extractfile(name).read())

    return tools._installed("source", [SDK], install) / "reference.py"


@contextlib.contextmanager
def with_key(address, key):
    """The suite cannot send a key. This relay adds one, and changes nothing else."""
    host, port = address.split(":")
    header = f"authorization: Bearer {key}\r\n".encode()

    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(_REQUEST_LINE.sub(lambda line: line[0] + header, data))
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def relay(client, *_):
        with socket.create_connection((host, int(port))) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=copy, args=(server, client), daemon=True).start()
            copy(client, server)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.server_address[1]}"
        finally:
            listener.shutdown()
