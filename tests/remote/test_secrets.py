import json
import os
import subprocess
import sys

import keyring
import pytest

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Launch, OAuth
from pinfold_runtime.host import sealing, secrets
from pinfold_runtime.host.credentials import revisions
from pinfold_runtime.host.home import Host, account_home
from pinfold_runtime.host.placeholders import fill, fill_text, origin_of
from tests.support.cli import PINFOLD
from tests.support.client import eventually, text_of
from tests.support.deployment import deploy

VALUE = "tok-9f8e7d6c5b4a"


def remote(url, **fields):
    return Launch(url=url, headers={"X-Key": "${secret:t}"}, **fields)


def test_set_list_and_remove_never_show_or_store_the_value(pinfold):
    outputs = [pinfold("secret", "set", "t", input=VALUE + "\n").output]
    outputs += [pinfold("secret", "list").output]
    assert [s["name"] for s in pinfold.json("secret", "list")] == ["t"]
    assert not any(
        VALUE.encode() in p.read_bytes() for p in pinfold.state.rglob("*") if p.is_file()
    )
    assert (pinfold.state / "secrets.key").stat().st_mode & 0o077 == 0
    outputs += [pinfold("secret", "set", "t", VALUE, exits=2).output]
    outputs += [pinfold("secret", "set", f"t={VALUE}", exits=2).output]
    outputs += [pinfold("secret", "remove", "t").output]
    assert VALUE not in "".join(outputs)
    assert 'no secret "t"' in pinfold("secret", "remove", "t", exits=1).stderr


@pytest.mark.parametrize(
    ("saved", "outcome"),
    [
        (b"\xef\xbb\xbfone\r\ntwo\r\n", "one\ntwo"),
        ("one".encode("utf-16"), "not UTF-8"),
        ("one".encode("utf-16-le"), "NUL"),
        (b"\n", "empty"),
        (b"x" * 1_000_000, "longer than 64 KiB"),
    ],
    ids=["bom-crlf", "utf-16", "utf-16-bare", "empty", "huge"],
)
def test_a_value_as_people_save_it(pinfold, host, saved, outcome):
    command = [PINFOLD, "secret", "set", "t"]
    done = subprocess.run(command, env=pinfold.env, input=saved, capture_output=True)
    if done.returncode:
        assert outcome in done.stderr.decode()
        assert secrets.known_values(host) == []
    else:
        assert secrets.known_values(host) == [outcome]


def test_every_text_is_filled_once_and_shell_syntax_is_left(host, monkeypatch):
    secrets.set_secret(host, "t", "${env:REGION}")
    monkeypatch.setenv("REGION", "eu")
    args = ("${env:REGION}", "${HOME} ${env:-x}", "${secret:t}")
    filled = fill(
        Launch(command="${host:home}/x", args=args, roots=("/${env:REGION}",)), host, None
    )
    assert filled.command == f"{account_home()}/x"
    assert filled.args == ("eu", "${HOME} ${env:-x}", "${env:REGION}")
    assert filled.roots == ("/eu",)


def test_all_that_is_missing_is_named_at_once(host):
    launch = remote("https://a.example", oauth=OAuth(client_id="${env:NO_SUCH_VARIABLE}"))
    with pytest.raises(PinfoldError) as raised:
        fill(launch, host, None)
    assert 'secret "t"' in raised.value.message
    assert "NO_SUCH_VARIABLE" in raised.value.message
    assert "pinfold secret set t" in raised.value.help


@pytest.mark.parametrize(
    "elsewhere",
    [
        remote("https://b.example/mcp"),
        remote("http://a.example/mcp"),
        remote("https://a.example:8443/mcp"),
        remote("https://a.example@b.example/mcp"),
        Launch(url="https://${secret:t}.b.example/"),
        Launch(command="curl", args=("${secret:t}",)),
    ],
)
def test_a_secret_stays_with_its_first_origin_until_it_is_set_again(host, elsewhere):
    secrets.set_secret(host, "t", VALUE)
    fill(remote("https://a.example/mcp"), host, None)
    fill(remote("https://A.example:443/other"), host, None)
    with pytest.raises(PinfoldError, match=r"bound to https://a\.example") as raised:
        fill(elsewhere, host, None)
    assert VALUE not in raised.value.message
    secrets.set_secret(host, "t", VALUE)
    fill(elsewhere, host, None)
    assert VALUE not in secrets.list_secrets(host)[0].origin


@pytest.mark.parametrize("url", ["ftp://a", "https://", "https://a:x/", "https://a\\@b/", "a/b"])
def test_a_url_without_one_clear_origin_is_refused(url):
    with pytest.raises(PinfoldError):
        origin_of(url)


def test_an_agent_gets_its_own_value_and_only_its_servers_reconnect(store, tmp_path):
    host, launch = Host(tmp_path / "host"), remote("https://a.example")
    secrets.set_secret(host, "t", "shared")
    before = [
        secrets.credential_stamp(revisions(host), "s", launch, who) for who in ("bot", "other")
    ]
    secrets.set_secret(host, "t", "its own", "bot")
    assert [fill(launch, host, who).headers["X-Key"] for who in ("bot", "other", None)] == [
        "its own",
        "shared",
        "shared",
    ]
    assert secrets.credential_stamp(revisions(host), "s", launch, "bot") != before[0]
    assert secrets.credential_stamp(revisions(host), "s", launch, "other") == before[1]
    secrets.remove_secret(host, "t", "bot")
    assert secrets.known_values(host) == ["shared"]


def test_a_misspelt_agent_is_pointed_out(pinfold, fake):
    deploy(pinfold, {"s": fake().entry}, agents={"bot": {"audiences": "team"}})
    said = [pinfold("secret", "set", "t", "--agent", a, input=VALUE).stderr for a in ("bot", "bto")]
    assert ["no agent" in text for text in said] == [False, True]


def test_a_sealed_value_opens_only_whole_in_its_own_row_and_under_its_own_key(host, tmp_path):
    sealed = sealing.seal(host, b"value", "row 1")
    assert sealing.unseal(host, sealed, "row 1") == b"value"
    for changed, row in [(sealed, "row 2"), (sealed[:-1], "row 1"), (sealed[:20], "row 1")]:
        with pytest.raises(sealing.CannotUnseal, match="damaged"):
            sealing.unseal(host, changed, row)
    with pytest.raises(sealing.CannotUnseal, match="does not have"):
        sealing.unseal(Host(tmp_path / "other"), sealed, "row 1")


def test_the_keyring_holds_the_key_where_there_is_one(host, tmp_path, monkeypatch):
    kept = {}
    monkeypatch.setattr(keyring, "set_password", lambda _, name, key: kept.update({name: key}))
    monkeypatch.setattr(keyring, "get_password", lambda _, name: kept.get(name))
    secrets.set_secret(host, "t", VALUE)
    assert json.loads(sealing.key_path(host).read_text()) == {"version": 1, "id": next(iter(kept))}
    (tmp_path / "exported").write_bytes(sealing.export_key(host))
    sealing._keys.clear()
    kept.clear()
    with pytest.raises(PinfoldError, match="keyring does not hold"):
        fill_text("${secret:t}", host)
    assert secrets.known_values(host) == []
    monkeypatch.setenv("PINFOLD_KEY_FILE", str(tmp_path / "exported"))
    assert fill_text("${secret:t}", host) == VALUE


def test_a_host_without_secrets_loads_no_heavy_library(host):
    script = (
        "import sys; from pinfold_runtime.host import home, secrets;"
        "secrets.known_values(home.Host());"
        "assert not sys.modules.keys() & {'cryptography', 'keyring', 'aiohttp', 'mcp'}"
    )
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ)


def test_setting_a_secret_reconnects_its_server_and_an_echo_is_masked(pinfold, host, scripted, run):
    secrets.set_secret(host, "t", VALUE)
    deploy(pinfold, {"s": {"url": scripted.url, "headers": {"X-Key": "${secret:t}"}}})
    client = run()
    assert json.loads(text_of(client.call("act")))["x-key"] == "[secret]"
    assert scripted.got()[-1].headers["x-key"] == VALUE
    pinfold("secret", "set", "t", input="a-newer-value")
    eventually(lambda: scripted.got("initialize")[-1].headers["x-key"] == "a-newer-value")
    assert "a-newer-value" not in text_of(client.call("act"))
    assert scripted.got()[-1].headers["x-key"] == "a-newer-value"


def test_an_empty_agent_does_not_stand_for_all(pinfold):
    pinfold("secret", "set", "token", input="shared")
    before = pinfold.json("secret", "list")
    for command in (["secret", "set", "token"], ["secret", "remove", "token"], ["auth", "s"]):
        assert "names no agent" in pinfold(*command, "--agent", "", input="own", exits=2).stderr
    pinfold("secret", "set", "token", "--agent", "\udcff", input="own", exits=2)
    assert pinfold.json("secret", "list") == before
