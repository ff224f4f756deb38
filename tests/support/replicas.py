"""Three replicas of `serve` on one database, behind real nginx with the file from deploy/."""

import os
import socket
import subprocess
from contextlib import ExitStack, suppress

from tests.support.client import eventually
from tests.support.serving import Serve
from tests.support.stores import free_port
from tests.support.tools import ROOT, conda_prefix

NAMES = ("a", "b", "c")

_USER = "user root root; " if os.geteuid() == 0 else ""  # its default group may not exist
_MAIN = """daemon off; master_process off; pid nginx.pid; events {{ worker_connections 4096; }}
http {{ access_log off; {paths} include pinfold.conf; }}"""


class Replicas(ExitStack):
    """`pinfold.env` names the database and the key file. Each replica has a home of its own."""

    def __init__(self, pinfold):
        super().__init__()
        self._pinfold = pinfold
        self._folder = pinfold.cwd.parent
        self.running = {}

    def __enter__(self):
        with ExitStack() as stack:
            stack.callback(self._stop_replicas)
            for name in NAMES:
                self.start(name)
            self._start_nginx(stack)
            self.push(stack.pop_all())
        return self

    def env(self, name):
        return {"PINFOLD_HOME": str(self._folder / f"replica-{name}"), "PINFOLD_HOST_NAME": name}

    def start(self, name):
        listen = self.running[name].address if name in self.running else "127.0.0.1:0"
        proxy = ("--behind-proxy", "https://mcp.example.com")
        self.running[name] = Serve(self._pinfold, *proxy, listen=listen, env=self.env(name))

    def kill(self, name):
        self.running[name].process.kill()
        self.running[name].close()

    def _stop_replicas(self):
        with ExitStack() as stack:
            for replica in self.running.values():
                stack.callback(replica.close)

    def _start_nginx(self, stack):
        prefix, folder = conda_prefix("nginx"), self._folder / "nginx"
        folder.mkdir()
        certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        files = ["-keyout", "pinfold.key", "-out", "pinfold.crt"]
        openssl = [prefix / "bin" / "openssl", *certify.split(), *files]
        subprocess.run(openssl, cwd=folder, check=True, capture_output=True)

        secure, plain = free_port(), free_port()
        self.url, self.plain_url = f"https://127.0.0.1:{secure}", f"http://127.0.0.1:{plain}"
        site = (ROOT / "deploy" / "nginx" / "pinfold.conf").read_text()
        site = site.replace("443 ssl;", f"127.0.0.1:{secure} ssl; listen 127.0.0.1:{plain};")
        site = site.replace("/etc/nginx/", "")
        for number, replica in enumerate(self.running.values(), 11):
            site = site.replace(f"10.0.0.{number}:8787", replica.address)
        assert "10.0.0." not in site
        kinds = ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")
        paths = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
        (folder / "pinfold.conf").write_text(site)
        (folder / "nginx.conf").write_text(_USER + _MAIN.format(paths=paths))

        command = [prefix / "sbin" / "nginx", "-p", folder, "-c", "nginx.conf", "-e", "error.log"]
        self.nginx = stack.enter_context(subprocess.Popen(command))
        stack.callback(self.nginx.terminate)
        eventually(lambda: self._listens(plain))

    def _listens(self, port):
        assert self.nginx.poll() is None, "nginx did not start"
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True
        return False
