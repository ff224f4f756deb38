import pytest

from pinfold_compiler.folder import read_folder
from tests.support.policies import listing, policy_files, tool, write_files

FS = listing(
    [
        tool("read_file", {"path": "string"}),
        tool("list_files"),
        tool("write_file", {"path": "string"}, kind="write"),
        tool("delete_file", kind="destructive"),
        tool("delete_folder", kind="destructive"),
    ],
    [{"name": "summarise"}, {"name": "review"}],
)
GIT = listing([tool("status"), tool("read_file"), tool("reset", kind="destructive")])

POLICY = """\
version: 1
name: acme

servers:
  # The shared drive.
  fs:
    command: fs-server  # from the image
  git: {command: git-server}

audiences:
  personal: {default_mode: allow}
  team: {default_mode: approve}
  public: {}

agents:
  bot:
    audiences: [team]
"""


def write_policy(folder, **more):
    documents = {"pinfold.yaml": POLICY} | {f"{name}.yaml": text for name, text in more.items()}
    return write_files(folder, policy_files(documents, {"fs": FS, "git": GIT}))


@pytest.fixture
def folder(pinfold):
    return write_policy(pinfold.cwd / "policies")


@pytest.fixture
def refused(pinfold, folder):
    """Runs a command that must fail and change no file."""

    def run(*arguments, exits=1, **options):
        before = read_folder(folder)
        done = pinfold(*arguments, exits=exits, **options)
        assert read_folder(folder) == before
        return done.output

    return run
