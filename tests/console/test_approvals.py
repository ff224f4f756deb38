import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.approvals import running
from pinfold_runtime.host.approvals.actors import host_account
from pinfold_runtime.host.approvals.queue import Queue
from pinfold_runtime.host.approvals.showing import argument_lines
from pinfold_runtime.host.approvals.voting import vote
from pinfold_runtime.host.home import Host, account_name
from pinfold_runtime.host.quarantine import Quarantines
from pinfold_runtime.host.secrets import set_secret
from tests.console.scene import admins, key_of
from tests.support.client import MODERN, eventually, text_of
from tests.support.deployment import grant
from tests.support.fake_server import tool


def cancel(client, request):
    client.notify("notifications/cancelled", {"requestId": request})


def test_one_approval_sends_that_call_once_while_others_flow(store, scene, pinfold):
    scene.server.set(tools=[tool("act"), tool("look")])
    ask = grant("s", "approve", tools="act", reason="It is live.")
    scene.deploy(grants={"ask": ask, "free": grant("s", tools="look")})
    client = scene.run()
    meta = {"progressToken": "t"}
    call = client.start("tools/call", {"name": "act", "arguments": {"n": 1}, "_meta": meta})
    scene.waiting()
    [listed] = pinfold.json("approvals", "list")
    assert (listed["caller"], listed["rule"], listed["arguments"]) == ("team", "ask", {"n": 1})
    assert "look" in text_of(client.call("look"))
    assert listed["id"] in client.heard("notifications/progress")[0]["params"]["message"]
    assert scene.sent() == [{}]

    assert "Approved: team → s/act" in pinfold("approvals", "approve", listed["id"]).stdout
    assert json.loads(text_of(client.response(call)))["arguments"] == {"n": 1}
    assert "already approved" in pinfold("approvals", "approve", listed["id"], exits=1).stderr
    assert scene.sent() == [{}, {"n": 1}]
    eventually(lambda: len(scene.records(call=listed["call"])) == 4)
    story = scene.records(call=listed["call"])
    assert [r.decision for r in story] == ["waiting", "approved", "approve", "ok"]
    assert story[1].detail["by"] == account_name()

    client.start_call("act", n=1)
    assert scene.waiting()[0].already_ran.outcome == "ok"
    assert "already ran" in pinfold("approvals", "list").stdout


def test_a_denial_tells_the_agent_why(scene, pinfold):
    scene.deploy()
    client = scene.run(version=MODERN)
    call = client.start_call("act")
    pinfold("approvals", "deny", scene.waiting()[0].id, "--reason", "use staging")
    answer = client.response(call)
    assert answer["result"]["isError"] and '(rule "ask"): use staging.' in text_of(answer)
    assert scene.sent() == [] and pinfold.json("approvals", "list") == []
    assert "there is no approval" in pinfold("approvals", "deny", "nope", exits=1).stderr


def test_arguments_are_exact_but_for_stored_secrets_and_never_in_the_clear(scene, pinfold):
    set_secret(scene.host, "token", "stored-value-1")
    scene.deploy()
    arguments = {"password": "hunter2-of-mine", "a": "stored-value-1", "b": "x\u202e\x1b[2J\nc: 1"}
    arguments["path"] = "C:\\new"
    client = scene.run()
    call = client.start_call("act", **arguments)
    scene.waiting()
    shown = pinfold("approvals", "list").stdout
    assert 'password: "hunter2-of-mine"' in shown and 'a: "[secret]"' in shown
    assert 'path: "C:\\\\new"\n' in shown
    assert 'b: "x\\u202e\\u001b[2J\\n\n      | c: 1"' in shown
    stored = b"".join(path.read_bytes() for path in pinfold.state.rglob("*") if path.is_file())
    assert b"hunter2-of-mine" not in stored and b"stored-value-1" not in stored
    scene.approve_next()
    client.response(call)
    assert scene.sent() == [arguments]


@pytest.mark.parametrize("leave", ["cancel", "disconnect", "die"])
def test_the_request_closes_with_its_agent(scene, leave):
    scene.deploy()
    client = scene.run()
    call = client.start_call("act")
    [approval] = scene.waiting()
    if leave == "cancel":
        cancel(client, call)
    else:
        (client.process.stdin.close if leave == "disconnect" else client.process.kill)()
    scene.waiting(0)
    with pytest.raises(PinfoldError, match="is closed"):
        scene.vote(approval.id)
    assert scene.sent() == []
    if leave != "die":
        eventually(lambda: scene.records(kind="approval", decision="closed"))


@pytest.mark.parametrize("change", ["quarantined", "denies"])
def test_policy_and_quarantine_are_checked_again(scene, change):
    scene.deploy()
    client = scene.run()
    call = client.start_call("act")
    scene.waiting()
    if change == "quarantined":
        Quarantines(scene.host).hold("s")
    else:
        scene.deploy(guardrails={"stop": {"mode": "deny", "when": "true"}})
    scene.approve_next()
    assert change in text_of(client.response(call))
    assert scene.sent() == []


@pytest.mark.parametrize("change", ["approvers", "server"])
def test_a_yes_does_not_carry_over_to_stricter_terms_or_another_server(scene, change):
    people = admins(ops="operator", sec="operator")
    scene.deploy(admins=people)
    client = scene.run()
    call = client.start_call("act")
    [first] = scene.waiting()
    if change == "approvers":
        scene.deploy(admins=people, rule={"approvers": "sec"})
    else:
        scene.deploy(admins=people, entry={"env": {"TARGET": "production"}}, repin=["s"])
    scene.vote(first.id, by="ops")
    [second] = scene.waiting()
    assert second.id != first.id and second.already_ran is None and scene.sent() == []
    scene.vote(second.id, by="sec")
    assert "isError" not in client.response(call)["result"]


def test_every_matching_guardrails_approvers_must_agree(scene, pinfold):
    people = admins(ops="operator", dba="owner", sec="operator", eyes="viewer", other="owner")
    guardrails = {
        "data": {"mode": "approve", "approvers": ["ops", "dba"]},
        "security": {"mode": "approve", "approvers": "sec"},
    }
    scene.deploy("allow", admins=people, guardrails=guardrails)
    client = scene.run()
    call = client.start_call("act")
    [approval] = scene.waiting()
    for who, words in [("eyes", "role operator"), ("other", "needs"), (None, "needs")]:
        with pytest.raises(PinfoldError, match=words):
            scene.vote(approval.id, by=who)
    env = {"PINFOLD_ADMIN_KEY": key_of("dba")}
    assert "still needs sec" in pinfold("approvals", "approve", approval.id, env=env).stdout
    with pytest.raises(PinfoldError, match="needs sec"):
        scene.vote(approval.id, by="ops")
    assert scene.sent() == []

    people["sec"]["accounts"] = [account_name()]
    scene.deploy("allow", admins=people, guardrails=guardrails)
    pinfold("approvals", "approve", approval.id)
    client.response(call)
    assert scene.records(kind="decision")[-1].detail["by"] == ["dba", "sec"]


def test_racing_approvers_give_one_outcome(store, scene, pinfold):
    scene.deploy()
    client = scene.run()
    queues = [Queue(Host(pinfold.state)) for _ in range(4)]

    def cast(number):
        try:
            return vote(queues[number], approval.id, host_account(), number % 2 == 0).state
        except PinfoldError as error:
            assert "already" in error.message

    approved = 0
    for _ in range(3):
        call = client.start_call("act")
        [approval] = scene.waiting()
        with ThreadPoolExecutor(4) as pool:
            [outcome] = filter(None, pool.map(cast, range(4)))
        approved += outcome == "approved"
        assert ("denied" in text_of(client.response(call))) == (outcome == "denied")
    assert len(scene.sent()) == approved


@pytest.mark.parametrize("leave", ["cancel", "disconnect"])
def test_an_undelivered_answer_goes_to_the_same_agents_identical_call(store, scene, leave):
    scene.deploy(agents={"other": {"audiences": "team"}})
    client = scene.run()
    call = client.start_call("act", sleep=2)
    scene.approve_next()
    eventually(scene.sent)
    if leave == "cancel":
        cancel(client, call)
    else:
        client.close()
        client = scene.run(version=MODERN)
    scene.run(caller="other").start_call("act", sleep=2)
    assert json.loads(text_of(client.call("act", sleep=2)))["arguments"] == {"sleep": 2}
    assert len(scene.sent()) == 1 and scene.waiting()[0].caller == "other"
    eventually(lambda: [r.decision for r in scene.records(kind="outcome")] == ["ok"])

    client.start_call("act", sleep=2)
    assert scene.waiting(2)[1].already_ran.outcome == "ok"


def test_a_kept_answer_lapses(scene):
    scene.deploy()
    client = scene.run()
    call = client.start_call("act", sleep=2)
    approval = scene.approve_next()
    eventually(scene.sent)
    cancel(client, call)
    eventually(lambda: scene.queue.get(approval.id).state == "kept")
    scene.queue.store.execute("UPDATE approvals SET alive_until = alive_until - 301")
    client.start_call("act", sleep=2)
    assert scene.waiting()[0].already_ran.approval == approval.id


@pytest.mark.parametrize("mode", ["confirm", "approve"])
def test_an_unattended_agent_is_refused_at_once(scene, mode):
    scene.deploy(mode, agents={"cron": {"audiences": "team", "unattended": True}})
    client = scene.run(caller="cron", capabilities={"elicitation": {}})
    assert "unattended" in text_of(client.call("act"))
    assert scene.sent() == [] and scene.records(kind="approval") == []


def test_one_agent_cannot_flood_the_queue(scene):
    scene.deploy()
    client = scene.run()
    for number in range(101):
        client.start_call("act", n=number)
    client.wait_for(lambda message: "Too many calls" in str(message))
    scene.waiting(100)


def test_a_remembered_approval_lapses_with_its_admin(scene):
    scene.deploy(rule={"remember": "1h"}, admins=admins(ops="operator"))
    client = scene.run()
    call = client.start_call("act", n=1)
    scene.approve_next(by="ops")
    client.response(call)
    client.call("act", n=2)
    scene.deploy(rule={"remember": "1h"}, admins=admins(ops="viewer"))
    client.start_call("act", n=3)
    scene.waiting()
    assert scene.sent() == [{"n": 1}, {"n": 2}]


def test_a_slow_call_is_shown_and_can_be_cancelled(store, scene):
    scene.deploy("allow")
    client = scene.run()
    call = client.start_call("act", sleep=60)
    [shown] = eventually(lambda: running.running_calls(scene.host))
    assert (shown.caller, shown.server, shown.tool) == ("team", "s", "act")
    running.cancel(scene.host, shown.id, host_account())
    assert f"{account_name()} cancelled the call" in text_of(client.response(call))
    eventually(lambda: scene.server.received("notifications/cancelled"))
    with pytest.raises(PinfoldError, match="no longer running"):
        running.cancel(scene.host, shown.id, host_account())


def test_an_allowed_call_loads_no_part_of_this(scene, pinfold):
    scene.deploy("allow")
    pinfold.env["PYTHONPROFILEIMPORTTIME"] = "1"
    client = scene.run()
    client.call("act")
    client.close()
    assert "gate.call" in client.stderr
    assert not any(part in client.stderr for part in ("consent", "webhook", "console"))
    assert not os.path.exists(pinfold.state / "approvals.db")


def test_prompts_and_resources_wait_too(scene):
    scene.server.set(prompts=[{"name": "brief"}], resources=[{"uri": "memo://a", "name": "a"}])
    scene.deploy(rule={"prompts": "*", "resources": "memo://*"})
    client = scene.run()
    asked = {"prompts/get": {"name": "brief"}, "resources/read": {"uri": "memo://a"}}
    for method, params in asked.items():
        request = client.start(method, params)
        [approval] = scene.waiting()
        assert [approval.tool] == [*params.values()] and not scene.server.received(method)
        scene.vote(approval.id)
        assert "result" in client.response(request)


def test_a_waiting_call_and_the_console_outlast_the_database(shared_store, postgres, scene, web):
    scene.deploy()
    client, visitor = scene.run(), web().visitor()
    call = client.start_call("act")
    scene.waiting()
    postgres.stop()
    try:
        assert visitor.get("").status_code == 503
    finally:
        postgres.start()
    eventually(lambda: "/approve" in visitor.get("").text)
    scene.approve_next()
    client.response(call)
    assert scene.sent() == [{}]


def test_a_waiting_call_says_so_once_its_twin_has_run(store, scene, web):
    scene.deploy()
    client, visitor = scene.run(), web().visitor()
    client.start_call("act", pay=1)
    client.start_call("act", pay=1)
    first, second = scene.waiting(2)
    assert second.already_ran is None
    scene.vote(first.id)
    eventually(lambda: "already ran" in visitor.get("").text)
    assert scene.waiting()[0].already_ran.approval == first.id and len(scene.sent()) == 1


def test_a_resources_uri_is_kept_like_an_argument(scene, pinfold):
    set_secret(scene.host, "token", "stored-value-1")
    scene.server.set(resources=[])
    scene.deploy(rule={"resources": "db://host/*", "remember": "1h"})
    client, uri = scene.run(), "db://host/a?password=hunter2-of-mine&b=stored-value-1"
    request = client.start("resources/read", {"uri": uri})
    [approval] = scene.waiting()
    shown = pinfold("approvals", "list").stdout
    assert "password=hunter2-of-mine&b=[secret]" in shown and "stored-value-1" not in shown
    scene.vote(approval.id)
    client.response(request)
    assert scene.server.received("resources/read")[0]["params"]["uri"] == uri
    stored = b"".join(path.read_bytes() for path in pinfold.state.rglob("*") if path.is_file())
    for place in (stored, client.stderr.encode()):
        assert b"hunter2-of-mine" not in place and b"stored-value-1" not in place


def test_a_kept_answer_hides_a_secret_that_was_replaced_meanwhile(scene):
    set_secret(scene.host, "token", "stored-value-1")
    scene.deploy(entry={"env": {"TOKEN": "${secret:token}"}})
    client = scene.run()
    call = client.start_call("act", sleep=2, env=True)
    approval = scene.approve_next()
    eventually(scene.sent)
    cancel(client, call)
    eventually(lambda: scene.queue.get(approval.id).state == "kept")
    set_secret(scene.host, "token", "stored-value-2")
    assert json.loads(text_of(scene.run().call("act", sleep=2, env=True)))["TOKEN"] == "[secret]"


@pytest.mark.parametrize(
    "answer", ['"result":{"content":[],"n":1e999}', '"error":{"code":7,"message":"no"}']
)
def test_a_kept_answer_arrives_as_its_server_gave_it(scene, answer):
    scene.deploy()
    client, raw = scene.run(), f'{{"jsonrpc":"2.0","id":ID,{answer}}}'
    call = client.start_call("act", sleep=2, raw=raw)
    scene.approve_next()
    eventually(scene.sent)
    cancel(client, call)
    again = client.call("act", sleep=2, raw=raw)
    assert again == json.loads(raw.replace("ID", json.dumps(again["id"])))


def test_a_killed_enforcers_request_is_journalled_as_closed(store, scene):
    scene.deploy()
    client = scene.run()
    client.start_call("act")
    [abandoned] = scene.waiting()
    client.process.kill()
    client.process.wait()
    scene.queue.store.execute("UPDATE approvals SET alive_until = alive_until - 700")
    client = scene.run()
    for count in (1, 2):
        client.start_call("act")
        scene.waiting(count)
    assert [r.decision for r in scene.records(call=abandoned.call)] == ["waiting", "closed"]


def test_showing_a_deep_value_does_not_multiply_its_size():
    text = "[" * 60 + ",".join("1" * 50_000) + "]" * 60
    [line] = argument_lines({"a": json.loads(text)})
    assert line.replace(" ", "") == f"a:{text}" and len(line) < 2 * len(text)
