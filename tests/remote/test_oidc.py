import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from tests.remote.servers import Scripted
from tests.support.cli import Pinfold
from tests.support.client import eventually
from tests.support.deployment import deploy
from tests.support.fake_server import FakeServer
from tests.support.serving import Serve, agent


class Provider(Scripted):
    def __init__(self):
        super().__init__()
        self.keys = {"first": ec.generate_private_key(ec.SECP256R1())}
        self.script = self._publish

    def _publish(self, http, seen):
        if seen.path == "/.well-known/openid-configuration":
            http.reply(200, {"issuer": self.origin, "jwks_uri": f"{self.origin}/keys"})
        else:
            as_jwk = jwt.algorithms.ECAlgorithm.to_jwk
            keys = [{**as_jwk(k.public_key(), True), "kid": kid} for kid, k in self.keys.items()]
            http.reply(200, {"keys": keys})

    def token(self, kid="first", key=None, algorithm="ES256", **changes):
        claims = {"iss": self.origin, "aud": "pinfold", "sub": "bot", "exp": time.time() + 600}
        claims |= {"realm": {"roles": ["engineers", "unmapped"]}, **changes}
        claims = {name: value for name, value in claims.items() if value is not None}
        key = None if algorithm == "none" else key or self.keys[kid]
        return jwt.encode(claims, key, algorithm, {"kid": kid})


def trust(pinfold, provider, fake, **audiences):
    issuer = {"url": provider.origin, "client_id": "pinfold", "claim": "realm.roles"}
    issuers = {"corp": {**issuer, "audiences": audiences}}
    deploy(pinfold, {"s": fake.entry}, issuers=issuers, agents={"bot": agent("key")})


def start(pinfold, provider, fake):
    trust(pinfold, provider, fake, engineers="team")
    fake.forget()
    return Serve(pinfold)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oidc")
    pinfold, fake = Pinfold(folder), FakeServer(folder / "s")
    pinfold.env["no_proxy"] = "*"
    with Provider() as provider, start(pinfold, provider, fake) as serve:
        serve.provider, serve.fake = provider, fake
        yield serve


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({}, 200),
        ({"aud": ["another", "pinfold"], "realm": {"roles": "engineers"}}, 200),
        ({"aud": "another"}, 401),
        ({"aud": None}, 401),
        ({"iss": "https://elsewhere.example"}, 401),
        ({"exp": 1}, 401),
        ({"exp": None}, 401),
        ({"nbf": 2**33}, 401),
        ({"sub": None}, 401),
        ({"key": ec.generate_private_key(ec.SECP256R1())}, 401),
        ({"algorithm": "none"}, 401),
        ({"algorithm": "HS256", "key": "k" * 32}, 401),
        ({"realm": {"roles": ["unmapped", "team"]}}, 403),
        ({"realm": None}, 403),
    ],
)
def test_which_tokens_are_accepted(shared, changes, status):
    assert (
        shared.agent(shared.provider.token(**changes), greet=False).initialize().status_code
        == status
    )


def test_each_subject_is_a_caller_of_its_own_even_with_an_agents_name(shared):
    for key in ("key", shared.provider.token(), shared.provider.token(sub="second")):
        assert "result" in shared.agent(key).call("act")
    assert len(shared.fake.pids()) == 3


def test_a_client_without_a_token_is_told_where_to_get_one(shared):
    challenge = shared.agent(None, greet=False).initialize().headers["www-authenticate"]
    metadata = shared.get(challenge.split(f'resource_metadata="{shared.url}')[1][:-1]).json()
    assert metadata["resource"] == f"{shared.url}/mcp/s"
    assert metadata["authorization_servers"] == [shared.provider.origin]


def test_new_keys_are_fetched_and_lost_access_stops_at_once(pinfold, fake, stack):
    provider, server = stack.enter_context(Provider()), fake()
    serve = stack.enter_context(start(pinfold, provider, server))
    person = serve.agent(provider.token())
    stream = person.listen()
    ending = serve.agent(provider.token(exp=time.time() - 18)).listen()
    provider.keys["second"] = ec.generate_private_key(ec.SECP256R1())
    rotated = serve.agent(provider.token("second"), greet=False)
    eventually(lambda: rotated.initialize().status_code == 200)
    assert len(provider.seen) == 4
    ending.wait_for_end()
    call = person.start(person.calling("act", sleep=100))
    eventually(server.received)
    trust(pinfold, provider, server, engineers="team", designers="team")
    assert "result" in person.call("act")
    assert not (stream.has_ended or call.has_ended)
    trust(pinfold, provider, server, designers="team")
    stream.wait_for_end()
    assert "revoked" in call.wait_for_end().messages[-1]["error"]["message"]
    assert person.post(person.calling("act")).status_code == 403
    deploy(pinfold, {"s": server.entry})
    assert person.post(person.calling("act")).status_code == 401
