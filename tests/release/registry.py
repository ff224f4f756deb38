"""The real Distribution registry: the one on the PATH, else Debian's package, unpacked."""

import json
import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.support.client import eventually
from tests.support.stores import free_port
from tests.support.tools import debian_prefix


def _program():
    installed = shutil.which("docker-registry") or shutil.which("registry")
    return installed or debian_prefix("docker-registry") / "usr" / "bin" / "docker-registry"


@contextmanager
def running_registry(folder, auth=None):
    """Yields its HOST:PORT. Its access log is `access.log` in the folder."""
    port = free_port()
    config = {
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
        "http": {"addr": f"127.0.0.1:{port}"},
        **({"auth": auth} if auth else {}),
    }
    (folder / "config.yml").write_text(json.dumps(config))

    def listens():
        assert process.poll() is None, (folder / "access.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (folder / "access.log").open("wb") as log:
        command = [_program(), "serve", folder / "config.yml"]
        process = subprocess.Popen(command, stdout=log, stderr=log, env={})
    try:
        eventually(listens)
        yield f"127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()
