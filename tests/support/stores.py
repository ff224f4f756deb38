"""A real PostgreSQL server, and the fixtures that run one test on both stores."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.support.client import eventually
from tests.support.tools import conda_prefix

# PostgreSQL refuses to run as root.
_ACCOUNT = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


def free_port():
    with closing(socket.create_server(("127.0.0.1", 0))) as listener:
        return listener.getsockname()[1]


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


class PostgresServer:
    def __init__(self, durable=False):
        self._folder = Path(tempfile.mkdtemp(prefix="pinfold-postgres-"))
        self._names = (f"test{number}" for number in itertools.count())
        self._options = [] if durable else ["-c", "fsync=off"]
        self._process = None
        self._bin = self._programs()
        self.port = free_port()
        if _ACCOUNT:
            os.chown(self._folder, 65534, 65534)
        initdb = [self._bin / "initdb", "-D", "data", "-U", "pinfold", "-A", "trust", "-E", "UTF8"]
        subprocess.run(
            [*initdb, "--no-sync", "--no-locale"],
            cwd=self._folder,
            check=True,
            capture_output=True,
            **_ACCOUNT,
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        listen = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self._process = subprocess.Popen(
            [self._bin / "postgres", "-D", "data", *listen, *self._options],
            cwd=self._folder,
            stderr=subprocess.DEVNULL,
            **_ACCOUNT,
        )
        eventually(self._answers)

    def stop(self):
        self._process.send_signal(signal.SIGINT)  # the "fast" shutdown
        self._process.wait()

    def crash(self):
        """Kill all of its processes at once, so that the next start runs recovery."""
        main = psutil.Process(self._process.pid)
        main.suspend()
        children = main.children()
        for process in (*children, main):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
        eventually(lambda: not any(map(_is_alive, children)))

    @contextmanager
    def frozen(self):
        """The server holds its connections open and answers nothing."""
        main = psutil.Process(self._process.pid)
        main.suspend()
        processes = main.children()
        for process in processes:
            process.suspend()
        try:
            yield
        finally:
            for process in (*processes, main):
                process.resume()

    @property
    def pid(self):
        return self._process.pid

    def new_database(self):
        name = next(self._names)
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://pinfold@127.0.0.1:{self.port}/{name}"

    def _answers(self):
        assert self._process.poll() is None, "PostgreSQL did not start"
        try:
            psycopg.connect(self._url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True

    def _programs(self):
        prefix = conda_prefix("postgresql=17")
        if _ACCOUNT and not all(folder.stat().st_mode & 1 for folder in prefix.parents):
            prefix = shutil.copytree(prefix, self._folder / "programs", symlinks=True)
        return prefix / "bin"


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def shared_store(postgres, pinfold, monkeypatch):
    """Every Host, in this process and in `pinfold` commands, uses one new PostgreSQL database."""
    url = pinfold.env["PINFOLD_DATABASE_URL"] = postgres.new_database()
    monkeypatch.setenv("PINFOLD_DATABASE_URL", url)
    return url


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    """Runs the test once on each store."""
    if request.param == "postgres":
        request.getfixturevalue("shared_store")
    return request.param
