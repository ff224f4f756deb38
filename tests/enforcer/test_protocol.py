"""Prompts, resources, completions, logging, tasks, elicitation and sampling, under policy."""

import json

import pytest

from tests.support.client import META, MODERN, eventually, text_of
from tests.support.deployment import deploy, grant

LEGACY = "2025-11-25"
pairings = pytest.mark.parametrize(
    ("generation", "version"), [(g, v) for g in ("legacy", "modern") for v in (LEGACY, MODERN)]
)
QUESTION = {"ask": "elicitation/create", "params": {"message": "Name?", "requestedSchema": {}}}
ANSWER = {"action": "accept", "content": {"name": "x"}}


def test_prompts_are_pinned_and_granted(pinfold, fake, run):
    greet = {"name": "greet", "arguments": [{"name": "who", "required": True}]}
    server = fake(prompts=[greet, {"name": "private"}], completions=["world"])
    deploy(pinfold, {"s": server.entry}, grants={"g": grant("s", prompts="greet")})
    client = run(server=None)
    assert client.request("prompts/list")["result"]["prompts"] == [{**greet, "name": "s__greet"}]
    assert "result" in client.request(
        "prompts/get", {"name": "s__greet", "arguments": {"who": "x"}}
    )
    assert "required" in client.request("prompts/get", {"name": "s__greet"})["error"]["message"]
    assert (
        "Unknown prompt"
        in client.request("prompts/get", {"name": "s__private"})["error"]["message"]
    )
    for name, works in (("s__greet", True), ("s__private", False)):
        params = {
            "ref": {"type": "ref/prompt", "name": name},
            "argument": {"name": "who", "value": ""},
        }
        assert ("result" in client.request("completion/complete", params)) == works
    assert [m["params"]["name"] for m in server.received("prompts/get")] == ["greet"]


def test_resources_are_matched_and_sent_in_normal_form(pinfold, fake, run):
    uris = ["file:///docs/a", "file:///docs/secret", "file:///keys/id"]
    templates = [
        {"uriTemplate": f"file:///{top}/{{name}}", "name": top} for top in ("docs", "keys")
    ]
    server = fake(
        resources=[{"uri": u, "name": u} for u in uris],
        templates=templates,
        completions=["a", "secret"],
    )
    deploy(
        pinfold,
        {"s": server.entry},
        grants={"g": grant("s", resources="file:///docs/*")},
        guardrails={"no": {"resources": "file:///docs/secret*", "mode": "deny"}},
    )
    client = run()
    assert [r["uri"] for r in client.request("resources/list")["result"]["resources"]] == uris[:1]
    assert (
        client.request("resources/templates/list")["result"]["resourceTemplates"] == templates[:1]
    )
    for uri in (
        "docs/../keys/id",
        "docs/%2e%2e/keys/id",
        "docs/..%2fkeys",
        "docs/s%65cret",
        "docs//secret",
    ):
        assert "error" in client.request("resources/read", {"uri": f"file:///{uri}"}), uri
    assert "result" in client.request("resources/read", {"uri": "FILE://localhost/docs/./a"})
    assert [m["params"]["uri"] for m in server.received("resources/read")] == uris[:1]
    reference = {"type": "ref/resource", "uri": templates[0]["uriTemplate"]}
    done = client.request(
        "completion/complete", {"ref": reference, "argument": {"name": "name", "value": ""}}
    )
    assert done["result"]["completion"]["values"] == ["a"]


def test_a_pooled_resource_goes_to_the_server_that_lists_it(pinfold, fake, run):
    servers = {n: fake(n, resources=[{"uri": f"note://{n}", "name": n}]).entry for n in "ab"}
    deploy(pinfold, servers, grants={n: grant(n, resources="*") for n in "ab"})
    read = run(server=None).request("resources/read", {"uri": "note://b"})
    assert read["result"]["contents"][0]["text"] == "b"


@pairings
def test_updates_reach_only_a_subscriber(pinfold, fake, run, generation, version):
    server = fake(generation=generation, resources=[])
    deploy(
        pinfold, {"s": server.entry}, grants={"t": grant("s"), "r": grant("s", resources="n://ok*")}
    )
    client = run(version=version)
    if version == MODERN:
        client.start(
            "subscriptions/listen",
            {"notifications": {"resourceSubscriptions": ["n://ok", "n://no"]}},
        )
        agreed = eventually(lambda: client.heard("notifications/subscriptions/acknowledged"))
        assert agreed[0]["params"]["notifications"] == {"resourceSubscriptions": ["n://ok"]}
    else:
        assert "result" in client.request("resources/subscribe", {"uri": "n://ok"})
        assert "error" in client.request("resources/subscribe", {"uri": "n://no"})
    updated = "notifications/resources/updated"
    for uri in ("n://no", "n://ok-too", "n://ok"):
        client.call("act", notify=updated, params={"uri": uri})
    assert {message["params"]["uri"] for message in client.heard(updated)} == {"n://ok"}


@pairings
def test_logs_follow_the_level_that_the_client_set(pinfold, fake, run, generation, version):
    deploy(pinfold, {"s": fake(generation=generation).entry})
    client = run(version=version)
    if version == LEGACY:
        client.request("logging/setLevel", {"level": "warning"})
    for level in ("info", "error"):
        meta = {META + "logLevel": "warning"}
        client.request("tools/call", {"name": "act", "arguments": {"log": level}, "_meta": meta})
    assert [m["params"]["level"] for m in client.heard("notifications/message")] == ["error"]


@pairings
def test_elicitation_crosses_generations(pinfold, fake, run, generation, version):
    server = fake(generation=generation)
    deploy(pinfold, {"s": {**server.entry, "client_features": "elicitation"}})
    client = run(version=version, capabilities={"elicitation": {}}, answer=lambda _: ANSWER)
    response = client.call("act", **QUESTION)
    if version == MODERN:
        asked = response["result"]
        ((key, question),) = asked["inputRequests"].items()
        assert question["params"]["message"] == "Name?"
        retry = {
            "name": "act",
            "inputResponses": {key: ANSWER},
            "requestState": asked["requestState"],
        }
        assert "error" in client.request("tools/call", {**retry, "arguments": {"other": 1}})
        response = client.request("tools/call", {**retry, "arguments": QUESTION})
        assert "error" in client.request("tools/call", {**retry, "arguments": QUESTION})
    assert json.loads(text_of(response)) == ANSWER
    assert len(server.received()) == (2 if generation == "modern" else 1)


@pytest.mark.parametrize("generation", ["legacy", "modern"])
def test_a_feature_that_the_policy_does_not_name_never_reaches_the_client(
    pinfold, fake, run, generation
):
    deploy(pinfold, {"s": {**fake(generation=generation).entry, "client_features": "sampling"}})
    client = run(
        capabilities={"elicitation": {}, "sampling": {}}, answer=lambda asked: asked["params"]
    )
    assert "client_features" in json.dumps(client.call("act", **QUESTION))
    assert client.heard("elicitation/create") == []
    sampled = client.call(
        "act", ask="sampling/createMessage", params={"includeContext": "allServers", "maxTokens": 1}
    )
    assert json.loads(text_of(sampled)) == {"maxTokens": 1}


def test_an_older_server_that_may_ask_gets_one_call_at_a_time(pinfold, fake, run):
    deploy(pinfold, {"s": {**fake().entry, "client_features": "elicitation"}})
    client = run(capabilities={"elicitation": {}}, answer=lambda asked: asked["params"])
    started = [
        client.start_call("act", ask="elicitation/create", params={"n": n}, sleep=0.05)
        for n in range(5)
    ]
    assert [json.loads(text_of(client.response(each)))["n"] for each in started] == [0, 1, 2, 3, 4]


def test_a_task_is_handed_to_a_client_that_takes_them_and_awaited_for_others(pinfold, fake, run):
    deploy(pinfold, {"s": {**fake(generation="modern").entry, "client_features": "tasks"}})
    assert "as_task" in text_of(run().call("act", as_task=True))
    client = run(version=MODERN, capabilities={"extensions": {META + "tasks": {}}})
    task_id = client.call("act", as_task=True)["result"]["taskId"]
    assert client.request("tasks/get", {"taskId": task_id})["result"]["status"] == "completed"
    assert "error" in client.request("tasks/get", {"taskId": "task-7"})


def test_trace_context_passes_and_bad_versions_are_refused(pinfold, fake, run):
    server = fake()
    deploy(pinfold, {"s": server.entry})
    client = run(version=MODERN)
    trace = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}
    client.request("tools/call", {"name": "act", "_meta": {**trace, "baggage": "a=b"}})
    assert server.received()[0]["params"]["_meta"] == trace
    error = client.request("tools/list", {"_meta": {META + "protocolVersion": "1999-01-01"}})[
        "error"
    ]
    assert (error["code"], error["data"]["supported"][0]) == (-32022, MODERN)


def test_a_retry_of_a_call_that_has_ended_is_answered(pinfold, fake, run):
    server = fake()
    deploy(pinfold, {"s": {**server.entry, "client_features": "elicitation", "timeout": "2s"}})
    client = run(version=MODERN, capabilities={"elicitation": {}})
    state = client.call("act", **QUESTION)["result"]["requestState"]
    eventually(lambda: server.received("notifications/cancelled"))
    retry = {"name": "act", "arguments": QUESTION, "requestState": state}
    assert "expired" in client.request("tools/call", retry)["error"]["message"]
