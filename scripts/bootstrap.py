"""Make a virtual environment in the checkout, with nothing but Python to start from."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")


def install(*requirements):
    if not (3, 11) <= sys.version_info[:2] <= (3, 14):
        sys.exit("Pinfold needs Python 3.11 to 3.14.")
    pinned = ["--quiet", "--constraint", "constraints.txt"]
    if not any(PROGRAMS.glob("uv*")):
        print("Setting up .venv ...", flush=True)
        venv.create(PROGRAMS.parent, with_pip=True, symlinks=os.name != "nt")
        run("python", "-m", "pip", "install", "--disable-pip-version-check", *pinned, "uv")
    run("uv", "pip", "install", "--python", PROGRAMS.parent, *pinned, "-e", ".", *requirements)


def run(program, *args):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command compiles its source anew
    if status := subprocess.call([PROGRAMS / program, *args], cwd=ROOT):
        sys.exit(status)
