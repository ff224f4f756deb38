import base64
import hashlib
import json
from urllib.parse import quote, quote_plus

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinfold_runtime.host.journal import Entry, keeping
from pinfold_runtime.host.journal.records import decode_record
from pinfold_runtime.host.redaction import Redactor
from tests.journal.samples import decision, outcome

SECRET = 'Zq7"w/é\\ <Xk9>😀Vb3'
PARTS = ("Zq7", "Xk9", "Vb3")
KNOWING = Redactor([SECRET, "73519046"])
TAIL = "Zq7Xk9Vb3" * 4


def stored(entry, whole=False):
    return keeping.keep([decision(), entry], KNOWING, whole)[1][1]


def kept(entry, whole=False):
    return decode_record(stored(entry, whole))


def assert_hidden(entry, whole=False):
    text = stored(entry, whole).decode()
    assert not any(part in text for part in PARTS), text


def places(text):
    yield decision(arguments={"a": text})
    yield decision(arguments={"a": [{"b": text}]})
    yield decision(arguments={text: 1})
    yield decision(arguments={"a": {text: 1}})
    yield decision(arguments={"a": [text, "x" * 5000]})
    yield decision(reason=f"not allowed: {text}")
    yield decision(name=text)
    yield decision(detail={"client": text})
    yield outcome(result={"content": [{"text": text}]})


@pytest.mark.parametrize(
    "spelling",
    [
        SECRET,
        json.dumps(SECRET),
        json.dumps(json.dumps(SECRET, ensure_ascii=False)),
        json.dumps(SECRET).replace("/", "\\/").replace("<", "\\u003C"),
        quote(SECRET, safe=""),
        quote_plus(SECRET),
    ],
)
def test_a_known_value_is_hidden_everywhere_however_it_is_escaped(spelling):
    for entry in places(f"see {spelling}."):
        assert_hidden(entry)
        assert kept(entry).redacted


def test_a_known_value_is_hidden_with_its_letters_escaped_in_base64_and_as_a_number():
    escaped = "".join(f"\\u{ord(digit):04x}" for digit in "73519046")
    assert kept(outcome(result=f'"{escaped}"'.encode())).result.text == '"[redacted]"'
    for user in ("a:", "ab:", "abc:"):
        basic = base64.b64encode(f"{user}{SECRET}".encode()).decode()
        assert basic[8:16] not in kept(decision(arguments={"a": basic})).arguments["a"]
    record = kept(decision(arguments={"pin": 73519046, "n": [73519046, 7]}))
    assert record.arguments == {"pin": "[redacted]", "n": ["[redacted]", 7]}


@pytest.mark.parametrize(
    "text",
    [
        f"ghp_{TAIL}",
        f"line\nsk-ant-{TAIL}",
        f"xoxb-{TAIL}",
        "AKIAZQ7XK9VB3ZQ7XK9V-Zq7",
        f"eyJ{TAIL}.eyJ{TAIL}.{TAIL}",
        f"-----BEGIN RSA PRIVATE KEY-----\n{TAIL}\n{TAIL}\n-----END RSA PRIVATE KEY-----",
        "postgres://app:Zq7@Xk9@db/main",
        "https://example.com/?a=1&access_token=Zq7&b=2",
        "curl -H 'Authorization: Basic Zq7=='",
        f"Bearer {TAIL}",
        "DB_PASSWORD=Zq7;Xk9\nUSER=app",
        "mysql --password Zq7",
        'password = "Zq7 Xk9"',
        json.dumps({"apiKey": 'Zq7"Xk9', "user": "app"}),
        json.dumps({"name": "API_KEY", "value": "Zq7"}),
    ],
)
def test_what_looks_like_a_secret_is_hidden(text):
    for entry in places(text):
        assert_hidden(entry)


@pytest.mark.parametrize(
    "arguments",
    [
        {"password": "Zq7"},
        {"headers": {"X-Api-Key": "Zq7", "Cookie": "Xk9"}},
        {"credentials": {"user": "Zq7"}},
        {"db": {"pass": ["Zq7"]}},
        {"env": [{"name": "GITHUB_TOKEN", "value": "Zq7"}]},
        {"argv": ["login", "--token", "Zq7"]},
        {"clientSecret": "Zq7" * 5000},
    ],
)
def test_values_under_telling_keys_are_hidden(arguments):
    assert_hidden(decision(arguments=arguments))
    assert_hidden(outcome(result=arguments))
    assert kept(decision(arguments=arguments)).redacted == (f"/arguments/{next(iter(arguments))}",)


def test_a_value_beside_a_telling_name_is_hidden():
    record = kept(decision(arguments={"name": "DEPLOY_TOKEN", "value": "Zq7"}))
    assert record.arguments == {"name": "DEPLOY_TOKEN", "value": "[redacted]"}


def test_a_long_secret_is_hidden_whole_and_across_the_cut():
    secret = "".join(f"Zq7{number}é" for number in range(2000))
    redactor = Redactor([secret])
    assert redactor.text(f"a {json.dumps(secret)} b") == 'a "[redacted]" b'
    assert redactor.start(f"a {json.dumps(secret)}".encode(), 8) == ('a "[redacted]', True)


def test_a_secret_made_of_common_words_slows_no_other_entry():
    redactor = Redactor(["my-server-key", "p.w*(d)+x"])
    assert not redactor.suspects(stored(decision()))
    assert redactor.text("a p.w*(d)+x p%2Ew*(d)%2Bx") == "a [redacted] [redacted]"


def test_ordinary_values_stay_exact():
    arguments = {
        "max_tokens": 100,
        "pageToken": "abc",
        "key": "PROJ-1",
        "path": "/srv/secrets/task-list-of-the-whole-long-year.md",
        "url": "https://example.com:8080/a%20b?to=me@example.com",
        "text": "a token of thanks: é\n😀",
        "big": 2**70,
        "nested": [{"a": None, "b": 1.5, "use_password": False}],
    }
    record = kept(decision(arguments=arguments))
    assert (record.arguments, record.redacted, record.shortened) == (arguments, (), None)


@pytest.mark.parametrize("secret", [SECRET, f"ghp_{TAIL}", f"https://u:{TAIL * 20}@host"])
def test_a_secret_across_the_cut_is_hidden(secret):
    for lead in range(1, 45):
        text = f" {secret} " + "y" * 5000
        assert_hidden(decision(arguments={"a": "x" * (keeping.KEPT_OF_VALUE - lead) + text}))
        assert_hidden(outcome(result="x" * (keeping.KEPT_OF_RESULT - lead) + text))
        assert_hidden(decision(arguments={"x" * (128 - lead) + text: 1}))


def test_a_long_value_is_kept_as_its_start_and_digest_beside_the_others():
    body = "é" * 500_000
    record = kept(decision(arguments={"a/body": body, "path": "/srv/a"}))
    assert record.arguments == {"a/body": "é" * 256 + "…", "path": "/srv/a"}
    digest = "sha256:" + hashlib.sha256(body.encode()).hexdigest()
    assert msgspec.to_builtins(record.shortened) == {
        "/arguments/a~1body": {"size": 10**6, "digest": digest}
    }


def test_a_result_keeps_its_size_digest_and_start_or_all():
    result = json.dumps({"text": "word " * 1000 + SECRET}).encode()
    for encoded in (result, msgspec.Raw(result), memoryview(result)):
        start = kept(Entry(kind="outcome", result=encoded)).result
        assert (start.size, start.text) == (len(result), result[:256].decode())
        assert start.digest == "sha256:" + hashlib.sha256(result).hexdigest()
    whole = kept(outcome(result=result), whole=True).result.text
    assert json.loads(whole) == {"text": "word " * 1000 + "[redacted]"}


def test_a_digest_does_not_confirm_a_guessed_password():
    first, second = (kept(outcome(result={"password": word})).result for word in ("cat", "dog"))
    assert first.digest == second.digest


def test_no_entry_makes_a_record_that_is_huge_or_cannot_be_read():
    deep = []
    for _ in range(900):
        deep = [deep]
    many = {f"k{number}": "v" * 100 for number in range(10_000)}
    alike = {"k" * 200 + key: value for key, value in many.items()}
    padded = {f"k{number}": "v" * 4000 for number in range(60)}
    entries = [decision(arguments=a) for a in ({"a": deep}, many, {"a": many}, alike, padded)]
    for entry in [*entries, decision(name="n" * 10**6, reason="path \udcff")]:
        assert len(stored(entry)) < 64_000
        assert kept(entry).shortened


@pytest.mark.parametrize(
    "unit", ["a://b:", "eyJ", "--AKIA" + "A" * 16, "token ", "\\", "%41", 'password="', SECRET]
)
def test_hostile_text_does_not_stall_redaction(unit):
    # A pattern that took quadratic time would pass the suite's timeout here.
    assert KNOWING.text(unit * (300_000 // len(unit)))


FRAGMENTS = st.sampled_from(
    [
        *("password", "token", "pass", "Bearer ", "ghp_", "eyJ", "://u:", "@", "?key=", "--"),
        *("=", ":", " ", "\t", "\n", '"', "\\", "/", "%3D", "\\u0061", ".", TAIL, SECRET),
    ]
)
TEXTS = st.lists(FRAGMENTS, max_size=7).map("".join)


@given(TEXTS, TEXTS)
def test_the_quick_scan_clears_only_what_the_careful_one_leaves_alone(key, text):
    blind = Redactor([SECRET])
    blind.suspects = lambda data: True
    for entry in (decision(arguments={key: [text]}), outcome(result={key: text})):
        careful = keeping.keep_with_care(entry, blind, False)[1]
        assert json.loads(stored(entry)) == json.loads(careful)
