"""The installed `pinfold` command, run as a user would, in a folder and a host of its own."""

import json
import os
import subprocess
import sysconfig
import textwrap
from pathlib import Path

PINFOLD = str(Path(sysconfig.get_path("scripts")) / "pinfold")


_FOREIGN = ("XDG_", "GIT_", "GITHUB_", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "APPDATA", "LOCALAPPDATA")


class Pinfold:
    def __init__(self, folder):
        self.cwd = folder / "repo"
        self.state = folder / "state"
        self.user_home = folder / "home"
        self.cwd.mkdir(parents=True)
        self.user_home.mkdir()
        self.env = {
            **{k: v for k, v in os.environ.items() if not k.startswith(_FOREIGN)},
            "PINFOLD_HOME": str(self.state),
            "HOME": str(self.user_home),
            "USERPROFILE": str(self.user_home),
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
            "GIT_AUTHOR_NAME": "test",
            "GIT_AUTHOR_EMAIL": "test@example.com",
            "GIT_COMMITTER_NAME": "test",
            "GIT_COMMITTER_EMAIL": "test@example.com",
        }

    def __call__(self, *args, exits=0, input="", env=None):
        done = subprocess.run(
            [PINFOLD, *map(str, args)],
            cwd=self.cwd,
            env={**self.env, **(env or {})},
            input=input,
            capture_output=True,
            encoding="utf-8",
        )
        done.output = done.stdout + done.stderr
        assert "Traceback" not in done.output, done.output
        assert exits is None or done.returncode == exits, done.output
        return done

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    def git(self, *args):
        return subprocess.check_output(["git", *args], cwd=self.cwd, env=self.env, text=True)

    def write(self, name, content):
        """Write a file in the repository: text, or data as JSON, which is also YAML."""
        path = self.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = textwrap.dedent(content) if isinstance(content, str) else json.dumps(content)
        path.write_text(text, encoding="utf-8")
        return path
