import json
import os

from pinfold_compiler.clients.files import ConfigText
from tests.support.cli import PINFOLD
from tests.support.deployment import deploy
from tests.support.fake_server import tool


def test_doctor_names_each_fault_and_its_remedy(pinfold, fake, home, host, scripted):
    assert "no bundle" in pinfold("doctor", exits=1).stdout
    program = home("bin/server", f"#!/bin/sh\nexec {' '.join(fake('gone').command)}\n")
    program.chmod(0o700)
    drifting = fake("drifting")
    pinfold("secret", "set", "key", input="a value")
    servers = {
        "fine": fake().entry,
        "gone": {"command": str(program)},
        "drifting": drifting.entry,
        "keyless": fake().entry | {"env": {"KEY": "${secret:key}"}},
        "far": {"url": scripted.url},
    }
    deploy(pinfold, servers)
    assert "All is well" in pinfold("doctor").stdout

    program.unlink()
    drifting.set(tools=[tool("other")])
    pinfold("secret", "remove", "key")
    scripted.script = lambda http, seen: http.reply(401)
    stale = {"command": PINFOLD, "args": ["run", "--as", "team", "--server=fien"]}
    home(".cursor/mcp.json", {"mcpServers": {"direct": fake().entry, "stale": stale}})
    checks = pinfold.json("doctor", exits=1)
    faults = {c["subject"]: c["message"] + c["help"] for c in checks if c["level"] == "problem"}
    expected = {
        "gone": "cannot start",
        "drifting": "pinfold pin drifting",
        "keyless": "pinfold secret set key",
        "far": "pinfold auth far",
        "Cursor: direct": "bypasses Pinfold",
        "Cursor: stale": 'did you mean "fine"',
    }
    assert faults.keys() == expected.keys()
    assert all(expected[subject] in text for subject, text in faults.items())
    pinfold("doctor", "fine")


def release(pinfold, serial, key="acme"):
    pinfold("build", "-o", "acme.bundle", "--serial", serial)
    pinfold("sign", "acme.bundle", "--key", f"{key}.key")


def test_enroll_is_repeatable_and_follows_the_bundle(pinfold, folder, home):
    # Stands in for systemd, which would start a real service.
    calls = pinfold.user_home / "calls"
    home("bin/systemctl", f'#!/bin/sh\necho "$@" >> {calls}\n').chmod(0o700)
    pinfold.env["PATH"] = f"{pinfold.user_home / 'bin'}{os.pathsep}{os.environ['PATH']}"
    policy = folder / "pinfold.yaml"
    pinfold.write(
        "policies/grants.yaml",
        "grants: {g: {to: team, server: [fs, git], class: read, mode: allow}}",
    )
    pinfold("keygen", "acme")
    release(pinfold, 1)
    settings = "version: 1\nsource: acme.bundle\nas: team\npolicy: {}\nkey: acme.pub\n"
    pinfold.write("enroll.yaml", settings.format("acme"))
    original = json.dumps({"mcpServers": {"fs": {"command": "mine"}, "own": {"command": "x"}}})
    cursor, codex = home(".cursor/mcp.json", original), home(".codex/config.toml", "# mine\n")

    report = pinfold.json("enroll", "--file", "enroll.yaml")
    assert report["servers"] == ["fs", "git"] and len(report["bypasses"]) == 1
    assert "restart pinfold-sync.service" in calls.read_text()
    entry = ConfigText.read(codex).at(("mcp_servers", "git"))
    assert entry["args"] == ["run", "--as", "team", "--server", "git"]
    again = pinfold.json("enroll", "--file", "enroll.yaml", "--no-service")
    assert [client["changed"] for client in again["clients"]] == [False, False]

    pinfold.write("enroll.yaml", settings.format("mistyped"))
    pinfold("enroll", "--file", "enroll.yaml", exits=1)
    assert pinfold.json("status")["enforcing"]

    pinfold.write("enroll.yaml", settings.format("acme"))
    policy.write_text(policy.read_text().replace("git-server", "git-server, enabled: false"))
    release(pinfold, 2)
    pinfold("enroll", "--file", "enroll.yaml", "--no-service")
    assert sorted(ConfigText.read(cursor).at(("mcpServers",))) == ["fs", "own"]
    pinfold("adopt", "--undo")
    assert (cursor.read_text(), codex.read_text()) == (original, "# mine\n")
