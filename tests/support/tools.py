"""Real programs for the tests, each installed on first use into a cache folder."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("PINFOLD_TEST_TOOLS") or ROOT / ".cache" / "tools")
BIN = "Scripts" if os.name == "nt" else "bin"
UV = [sys.executable, "-m", "uv"]


def _installed(kind, specs, install):
    folder = CACHE / re.sub(r"[^\w.-]+", "_", "-".join([kind, *specs]))
    done = folder / ".installed"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            done.touch()
    return folder


def conda_prefix(*specs):
    """A folder with these conda-forge packages; their programs are in its `bin`."""
    import rattler

    async def install(folder):
        virtual = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=virtual)
        await rattler.install(records, folder, show_progress=False)

    return _installed("conda", specs, lambda folder: asyncio.run(install(folder)))


def python_program(program, *specs):
    """The path of a program from these PyPI packages, in an environment of their own."""

    def install(folder):
        subprocess.run([*UV, "venv", "-q", "--python", sys.executable, folder], check=True)
        subprocess.run(
            [*UV, "pip", "install", "-q", "--compile-bytecode", "--python", folder, *specs],
            check=True,
        )

    return str(_installed("pypi", specs, install) / BIN / program)


def node():
    return str(conda_prefix("nodejs=22") / "bin" / "node")


def node_modules(*specs):
    """A `node_modules` folder with these npm packages."""

    def install(folder):
        folder.mkdir()
        path = os.pathsep.join([str(Path(node()).parent), os.environ["PATH"]])
        npm = [shutil.which("npm", path=path), "install", "--silent", "--no-audit", "--no-fund"]
        subprocess.run(
            [*npm, "--prefix", folder, *specs], check=True, env={**os.environ, "PATH": path}
        )

    return _installed("npm", specs, install) / "node_modules"


def debian_prefix(package):
    """A folder with this Debian package unpacked, without its dependencies. Needs no root."""

    def install(folder):
        (folder / "lists" / "partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={folder / 'lists'}"]
        apt += ["-o", f"Dir::Cache={folder / 'lists'}"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "download", package], cwd=folder, check=True)
        subprocess.run(["dpkg-deb", "--extract", next(folder.glob("*.deb")), folder], check=True)
        shutil.rmtree(folder / "lists")

    return _installed("debian", [package], install)
