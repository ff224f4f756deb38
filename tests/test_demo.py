"""The demo, from a wheel that was built from a git URL and installed outside the checkout."""

import shutil
import subprocess
import sys

from tests.support.tools import BIN, ROOT, UV


def test_the_demo_runs_from_an_install_and_touches_nothing(pinfold, tmp_path):
    listed = subprocess.check_output(
        ["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True
    )
    for name in listed.splitlines():
        if (ROOT / name).is_file():
            (pinfold.cwd / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, pinfold.cwd / name)
    for words in ("init -q", "add -A", "commit -qm copy"):
        pinfold.git(*words.split())
    installed = tmp_path / "installed"
    subprocess.run([*UV, "venv", "-q", "--python", sys.executable, installed], check=True)
    pinned = ["--python", installed, "--constraint", ROOT / "constraints.txt"]
    subprocess.run(
        [*UV, "pip", "install", "-q", *pinned, f"git+{pinfold.cwd.as_uri()}"], check=True
    )

    demo = [installed / BIN / "pinfold", "demo"]
    done = subprocess.run(
        demo, cwd=pinfold.user_home, env=pinfold.env, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
    for words in ('"datetime"', "team-tells-the-time", "is quarantined", "~/.ssh/id_rsa"):
        assert words in done.stdout
    assert not pinfold.state.exists()
    assert list(pinfold.user_home.iterdir()) == []


def test_the_example_policy_is_clean(pinfold):
    pinfold("lint", "--strict", "--policies", ROOT / "policies")
    assert "0 failed" in pinfold("test", "--policies", ROOT / "policies").stdout
