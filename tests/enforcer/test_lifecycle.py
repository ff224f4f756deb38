import shlex
import signal
import time

import psutil
import pytest
from msgspec.structs import replace

from pinfold_compiler.release import apply_policy
from pinfold_runtime.host.home import Host
from tests.enforcer.test_calls import refusal
from tests.enforcer.test_drift import CHANGED, passes, poisoned
from tests.support.client import eventually
from tests.support.deployment import deploy, entry, grant
from tests.support.fake_server import tool


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_crash_fails_open_calls_once_and_the_server_is_checked_again(pinfold, fake, run):
    server = fake()
    deploy(pinfold, {"s": server.entry})
    client = run()
    slow = client.start_call("act", sleep=100)
    eventually(server.received)
    assert "status 3" in refusal(client.call("act", crash=True))
    assert "not repeated" in refusal(client.response(slow))
    assert passes(client)
    assert len(server.received()) == 3
    server.set(tools=[poisoned("act")])
    client.call("act", crash=True)
    assert "quarantined" in refusal(client.call("act"))


def test_a_slow_or_missing_server_holds_up_no_other(pinfold, fake, run, tmp_path):
    slow, quick, gone = fake("slow"), fake("quick"), fake("gone")
    program = tmp_path / "program"
    program.symlink_to(gone.command[0])
    deploy(
        pinfold,
        {
            "slow": slow.entry,
            "quick": quick.entry,
            "gone": entry([str(program), *gone.command[1:]]),
        },
    )
    program.unlink()
    slow.set(start_delay=100)
    client = run(server=None)
    waiting = client.start_call("slow__act")
    assert passes(client, "quick__act")
    assert "unreachable" in refusal(client.call("gone__act"))
    assert client.tools() == ["gone__act", "quick__act", "slow__act"]
    assert not any(message.get("id") == waiting for message in client.messages)


@pytest.mark.parametrize("ending", ["input closes", signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_enforcer(pinfold, fake, run, ending):
    server = fake()
    script = f"exec 3<&0; trap '' TERM; {shlex.join(server.command)} <&3 & wait"
    deploy(pinfold, {"s": entry(["sh", "-c", script])})
    server.set(ignore_eof=True)
    client = run()
    assert passes(client)
    family = [child.pid for child in psutil.Process(client.process.pid).children(recursive=True)]
    assert server.pids()[-1] in family
    if ending == "input closes":
        client.process.stdin.close()
    else:
        client.process.send_signal(ending)
    eventually(lambda: not any(map(is_alive, family)), seconds=30)


def test_a_new_bundle_restarts_and_announces_only_what_changed(pinfold, fake, run):
    a, b = fake("a", tools=[tool("act"), tool("more")]), fake("b")
    servers = {"a": a.entry, "b": b.entry}
    deploy(pinfold, servers)
    everything, only_b = run(server=None), run(server="b")
    assert passes(everything, "a__more")
    assert passes(only_b)
    assert (len(everything.tools()), len(only_b.tools())) == (3, 1)
    in_flight = only_b.start_call("act", sleep=2)
    eventually(lambda: len(b.received()) == 2)
    starts = len(a.pids())

    servers["b"] = {**b.entry, "env": {"NEW": "1"}}
    deploy(pinfold, servers, repin=["b"], grants={"a": grant("a", tools="act"), "b": grant("b")})
    assert everything.call("a__more")["error"]["code"] == -32602
    assert "isError" not in only_b.response(in_flight)["result"]
    assert '"NEW": "1"' in only_b.call("act", env=True)["result"]["content"][0]["text"]
    assert passes(everything, "a__act")
    assert len(a.pids()) == starts
    assert (len(everything.heard(CHANGED)), len(only_b.heard(CHANGED))) == (1, 0)


def test_a_new_bundle_announces_resources_only_if_the_callers_list_changed(pinfold, fake, run):
    servers = {"s": fake(resources=[{"uri": f"x://{n}", "name": n} for n in "ab"]).entry}
    deploy(pinfold, servers, grants={"g": grant("s", resources="x://*")})
    client = run()
    for globs, listed, heard in (("x://*", 2, 0), (["x://a", "x://b"], 2, 0), ("x://a", 1, 1)):
        deploy(pinfold, servers, grants={"g": grant("s", resources=globs)})
        assert len(client.request("resources/list")["result"]["resources"]) == listed
        assert len(client.heard("notifications/resources/list_changed")) == heard


def test_a_grant_that_expires_while_running_leaves_the_list(pinfold, fake, run):
    policy = deploy(pinfold, {"s": fake().entry})
    client = run()
    assert client.tools() == ["act"]
    expiring = replace(policy.grants["all-of-s"], expires=int(time.time()) + 2)
    apply_policy(Host(pinfold.state), replace(policy, grants={"brief": expiring}))
    eventually(lambda: client.heard(CHANGED))
    assert client.tools() == []
    assert '"brief" has expired' in refusal(client.call("act"))


def test_setting_a_secret_starts_the_server_that_lacked_it(pinfold, fake, run):
    pinfold("secret", "set", "token", input="first-value")
    deploy(pinfold, {"s": {**fake().entry, "env": {"TOKEN": "${secret:token}"}}})
    pinfold("secret", "remove", "token")
    client = run()
    assert 'lacks the secret "token"' in refusal(client.call("act"))
    pinfold("secret", "set", "token", input="second-value")
    assert passes(client)


def test_a_failed_check_does_not_end_an_open_call(pinfold, fake, run):
    server = fake()
    deploy(pinfold, {"s": {**server.entry, "recheck": "0s"}})
    client = run()
    slow = client.start_call("act", sleep=3)
    eventually(server.received)
    server.set(stuck_cursor=True)
    assert "unreachable" in refusal(client.call("act"))
    assert "isError" not in client.response(slow)["result"]
