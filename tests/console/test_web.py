import re
import ssl

import pytest
import trustme

from pinfold_runtime.console.desk import Desk
from pinfold_runtime.console.web.door import Door, NotSignedIn
from pinfold_runtime.host.quarantine import Quarantines
from pinfold_runtime.host.server_status import note_status
from tests.console.scene import admins, key_of
from tests.support.client import text_of
from tests.support.deployment import deploy, grant
from tests.support.fake_server import tool
from tests.support.serving import agent
from tests.support.stores import free_port

PEOPLE = admins(eyes="viewer", ops="operator", boss="owner")
PAGES = ["", "servers", "servers/s", "journal", "journal/1", "access", "hosts", "bundle"]


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def notice(response):
    return re.search(r'class="notice (\w+)" role="status">(.*)</p>', response.text).groups()


def test_without_admins_it_opens_by_a_link_that_works_once(scene, pinfold, web):
    scene.deploy()
    for options in (["--listen", "0.0.0.0:0"], []):
        proxied = ["--behind-proxy", "https://console.example"]
        assert "loopback only" in pinfold("console", "--web", *options, *proxied, exits=2).stderr
    console = web()
    stranger = console.stranger()
    assert {stranger.get(page).status_code for page in [*PAGES, "api/overview", "enter"]} == {401}
    visitor = console.visitor()
    assert {visitor.get(page).status_code for page in PAGES} == {200}
    assert "used up" in stranger.get(console.link()).text
    # Another port of this machine may be an agent's, so the cookie stays below a secret path.
    assert [cookie.path for cookie in visitor.cookies.jar] == [visitor.base_url.path]
    assert len(visitor.base_url.path) > 32

    scene.deploy(admins=PEOPLE)
    assert visitor.get("").status_code == stranger.get(console.link(1)).status_code == 401


def test_each_role_does_what_it_may_and_no_more(store, scene, web):
    scene.deploy(admins=PEOPLE)
    console, client = web(), scene.run()
    assert "once:" not in console.log
    eyes, ops, boss = (console.visitor(key_of(name)) for name in PEOPLE)
    call = client.start_call("act")
    approve = f"approvals/{scene.waiting()[0].id}/approve"
    assert "/approve" not in eyes.get("").text and approve in ops.get("").text
    steps = [
        (approve, eyes, ops),
        ("servers/s/hold", eyes, ops),
        ("servers/s/release", ops, boss),
        ("journal/prune", ops, boss),
    ]
    for path, lesser, enough in steps:
        form = {"older_than": "90d"}
        assert "takes the role" in notice(lesser.post(path, data=form))[1]
        assert notice(enough.post(path, data=form))[0] == "good"
        client.response(call)
    assert scene.sent() == [{}]
    events = [(r.decision, r.caller) for r in scene.records(kind="quarantine")]
    assert events == [("held", "ops"), ("released", "boss")]
    assert {eyes.get(page).status_code for page in PAGES} == {200}
    api = console.stranger(headers=bearer(key_of("eyes")))
    assert api.post("api/servers/s/hold").status_code == 403
    assert notice(boss.post("journal/prune", data={"older_than": "0s"}))[0] == "good"
    assert scene.records(kind="prune")[0].caller == "boss"


def test_only_a_present_admins_key_opens_it(scene, web):
    bots = {"bot": agent("agent-key")}
    scene.deploy(admins=PEOPLE, agents=bots)
    console = web()
    stranger = console.stranger(headers={"origin": console.url})
    for key in ("agent-key", "wrong", "é"):
        assert stranger.post("sign-in", data={"key": key}).status_code == 401
    assert stranger.get("api/overview", headers=bearer("agent-key")).status_code == 401
    assert stranger.post("api/report", headers=bearer(key_of("boss"))).status_code == 401
    assert len(scene.records(kind="console", decision="refused")) == 3

    ops, boss = console.visitor(f" {key_of('ops')}\r\n"), console.visitor(key_of("boss"))
    assert boss.get("api/overview").status_code == 401
    cookies = dict(boss.cookies)
    boss.post("sign-out")
    assert console.stranger(cookies=cookies).get("servers").status_code == 401
    scene.deploy(admins=admins(boss="owner"), agents=bots)
    assert ops.get("").status_code == 401


def test_other_sites_and_other_names_are_refused(scene, web):
    scene.deploy()
    console = web()
    visitor = console.visitor()
    scene.run().start_call("act")
    approve = f"approvals/{scene.waiting()[0].id}/approve"
    for origin in ("https://other.example", "http://127.0.0.1:1", "null", ""):
        assert visitor.post(approve, headers={"origin": origin}).status_code == 403
    assert visitor.get(approve).status_code == 404
    assert visitor.get("", headers={"host": "rebound.example"}).status_code == 421
    assert "frame-ancestors 'none'" in visitor.get("").headers["content-security-policy"]
    assert scene.waiting()[0].votes == ()
    for then in ("//other.example", "https://other.example", "\\\\other.example"):
        way = visitor.post("running/x/cancel", data={"then": then}, follow_redirects=False)
        assert way.headers["location"].startswith(visitor.base_url.path)


def test_bad_requests_get_a_plain_answer(store, scene, web):
    scene.deploy(admins=PEOPLE)
    console = web()
    visitor = console.visitor(key_of("boss"))
    answers = {
        404: ["nope", "servers/x", "servers/%00", "approvals/%ff", "access?caller=x"],
        400: ["journal?within=soon", "journal?cursor=x"],
        200: ["journal?caller=%00%ff'", "access?tool=[", "hosts?name=%ff"],
    }
    answers[404] += ["journal/99999999999999999999", "hosts/drift/x", "servers/s/export"]
    for status, paths in answers.items():
        assert {path: visitor.get(path).status_code for path in paths} == dict.fromkeys(
            paths, status
        )
    assert visitor.post("servers/s/hold", data={"reason": "x" * 70_000}).status_code == 413
    api = console.stranger(headers=bearer(key_of("boss")))
    assert api.post("api/servers/s/hold", content=b"{").status_code == 400
    assert api.get("api/journal?since=x").status_code == 400
    assert api.get("api/journal?caller=%00").json()["records"] == []
    assert api.post("api/servers/s/hold", json={"reason": "a\0b"}).status_code == 200


@pytest.mark.parametrize("tls", ["its own", "a proxy's"])
def test_under_tls_the_cookie_is_secure(scene, web, tmp_path, tls):
    scene.deploy(admins=PEOPLE)
    if tls == "its own":
        authority, pem, trust = trustme.CA(), tmp_path / "cert.pem", ssl.create_default_context()
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
        authority.configure_trust(trust)
        console = web("--tls-cert", pem, "--tls-key", pem)
        http = console.stranger(verify=trust)
    else:
        address = f"127.0.0.1:{free_port()}"
        console = web("--behind-proxy", "https://console.example", listen=address)
        http = console.stranger(base_url=f"http://{address}", headers={"host": "console.example"})
    entered = http.post("sign-in", data={"key": key_of("ops")}, headers={"origin": console.url})
    assert re.match(r"__Host-.*HttpOnly.*SameSite.*Secure", entered.headers["set-cookie"])


def test_servers_show_their_status_users_and_days(scene, pinfold, fake, web):
    names = ["up", "idle", "locked", "down", "moved", "held", "off"]
    fakes = {name: fake(name) for name in names}
    servers = {name: each.entry for name, each in fakes.items()}
    deploy(pinfold, servers)
    servers["off"]["enabled"] = False
    deploy(
        pinfold,
        servers,
        admins=PEOPLE,
        agents={"bot": {"audiences": "team"}, "loner": {}},
        grants={"all": grant(["up", "moved"])},
        workflows={"nightly": {"agent": "bot", "servers": ["up"]}},
    )
    fakes["moved"].set(tools=[tool("act", path="string")])
    client = scene.run(server=None)
    client.call("up__act"), client.call("up__act", fail="no"), client.call("moved__act")
    client.close()
    note_status(scene.host, "locked", "needs sign-in")
    note_status(scene.host, "down", "unreachable")
    Quarantines(scene.host).hold("held")

    console = web()
    api = console.stranger(headers=bearer(key_of("eyes")))
    statuses = ["connected", "pending", "needs sign-in", "unreachable", "tools changed"]
    expected = dict(zip(names, [*statuses, "held", "off"], strict=True))
    assert {s["name"]: s["status"] for s in api.get("api/servers").json()} == expected
    up = api.get("api/servers/up").json()
    assert (up["agents"], up["audiences"], up["workflows"]) == (["bot"], ["team"], ["nightly"])
    days = up["summary"]["days"]
    assert [len(days), *(sum(d[k] for d in days) for k in ("calls", "errors"))] == [30, 2, 1]

    boss = console.visitor(key_of("boss"))
    page = boss.get("servers/moved").text
    assert "path" in page and "pinfold pin moved" in page and "gh pr create" in page
    assert "differs from its pin" in notice(boss.post("servers/moved/release"))[1]
    pinfold.write("moved.json", boss.get("servers/moved/export").text)
    pinfold("pin", "--from", "moved.json")
    assert '"path"' in (pinfold.cwd / "policies/pins/moved.json").read_text()


def test_a_long_call_is_approved_only_where_all_of_it_shows(scene, web):
    scene.deploy()
    visitor, client = web().visitor(), scene.run()
    call = client.start_call("act", text=" " * 5000 + "the tail")
    [approval] = scene.waiting()
    assert "/approve" not in visitor.get("").text
    assert "the tail" in visitor.get(f"approvals/{approval.id}").text
    visitor.post(f"approvals/{approval.id}/approve", data={"then": "/"})
    assert "the tail" in text_of(client.response(call))


def test_a_host_with_no_bundle_says_so_on_every_page(web):
    visitor = web().visitor()
    for page in ("", "servers", "journal", "access", "hosts", "bundle"):
        assert "has no bundle" in visitor.get(page).text


def test_naming_an_admin_ends_links_for_good(scene):
    scene.deploy()
    links = []
    door = Door(Desk(scene.host), links.append)
    door.offer_link()
    session = door.enter_by_link(links[0], "")
    for people in (admins(ops="viewer"), {}):
        scene.deploy(admins=people)
        door.offer_link()
    with pytest.raises(NotSignedIn):
        door.session(session.token)
    with pytest.raises(NotSignedIn):
        door.enter_by_link(links[1], "")
    door.enter_by_link(links[2], "")
