"""A running `pinfold console --web`, and a visitor who sends what a browser would."""

import re
import subprocess

import httpx

from tests.support.cli import PINFOLD
from tests.support.client import PATIENCE, eventually


class Background:
    """A `pinfold` command that runs until the block ends."""

    def __init__(self, pinfold, *args, until):
        self._log = pinfold.cwd.parent / f"{args[0]}-{id(self)}.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [PINFOLD, *map(str, args)],
                cwd=pinfold.cwd,
                env=pinfold.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            eventually(lambda: until in self.log or self.process.poll() is not None)
        except AssertionError:
            self.process.kill()
            raise
        assert self.process.poll() is None, self.log

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.close()

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8")

    def close(self):
        self.process.terminate()
        self.process.wait(PATIENCE)
        assert "Traceback" not in self.log, self.log


class WebConsole(Background):
    def __init__(self, pinfold, *options, listen="127.0.0.1:0"):
        super().__init__(pinfold, "console", "--web", "--listen", listen, *options, until=" is at ")
        self.url = re.search(r"is at (\S+)", self.log)[1]
        self._visitors = []

    def link(self, number=0):
        return eventually(lambda: re.findall(r"once: (\S+)\n", self.log)[number:])[0]

    def stranger(self, **options):
        options = {"base_url": self.url, "trust_env": False, "timeout": PATIENCE, **options}
        self._visitors.append(httpx.Client(**options))
        return self._visitors[-1]

    def visitor(self, key=None, **options):
        """Signed in with the key, or else by the first link. Its paths are relative."""
        http = self.stranger(follow_redirects=True, headers={"origin": self.url}, **options)
        home = http.post("/sign-in", data={"key": key}) if key else http.get(self.link())
        assert home.status_code == 200, home.text
        http.base_url = home.url
        return http

    def close(self):
        for visitor in self._visitors:
            visitor.close()
        super().close()
