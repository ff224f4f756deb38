import json

from pinfold_runtime.host.quarantine import Quarantines
from pinfold_runtime.host.webhook import encode_event
from tests.support.client import eventually, text_of
from tests.support.fake_server import tool


def test_a_waiting_call_is_announced_without_its_arguments(scene, pinfold, webhook):
    assert "has no webhook" in pinfold("webhook", "test", exits=1).stderr
    pinfold("secret", "set", "pinfold-webhook", input=webhook.url + "\r\n")
    webhook.statuses = [404]
    refused = pinfold("webhook", "test", exits=1).stderr
    assert "HTTP 404" in refused and "s3cr3t" not in refused
    scene.deploy()
    webhook.statuses = [503]
    scene.run().start_call("act", text="private words")
    [message] = eventually(lambda: webhook.messages)
    assert (message["event"], message["id"]) == ("approval.waiting", scene.waiting()[0].id)
    assert "s/act" in message["text"] and "private words" not in json.dumps(message)


def test_a_quarantine_is_announced_once_and_again_after_a_release(store, scene, pinfold, webhook):
    pinfold.env["PINFOLD_WEBHOOK_URL"] = webhook.url
    scene.deploy("allow")
    scene.server.set(tools=[tool("act"), tool("new")])
    for count in (1, 2):
        for client in [scene.run(), scene.run()]:
            assert "quarantined" in text_of(client.call("act"))
            client.close()
        assert len(webhook.events("server.quarantined")) == count
        Quarantines(scene.host).lift("s")
    pinfold("quarantine", "hold", "s", "--reason", "token leaked")
    assert "token leaked" in webhook.events("server.held")[0]["text"]


def test_a_dead_webhook_holds_up_no_call(scene, pinfold, webhook):
    pinfold.env["PINFOLD_WEBHOOK_URL"] = webhook.url
    webhook.statuses = [500] * 3
    scene.deploy()
    client = scene.run()
    call = client.start_call("act")
    scene.approve_next()
    assert "isError" not in client.response(call)["result"]
    eventually(lambda: "a webhook message was lost" in client.stderr)


def test_a_servers_words_stay_text_in_a_chat():
    text = json.loads(encode_event("test", "` <!channel>\n@all [x](y)", {}))["text"]
    assert text == "Pinfold: `' &lt;!channel&gt;\\u000a@all [x](y)`"
