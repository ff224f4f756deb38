"""The parsers that we wrote, each as a function of bytes that raises only on a fault of ours."""

import json
from contextlib import suppress

from pinfold_compiler.clients import jsonc
from pinfold_compiler.compile import compile_files
from pinfold_compiler.document import Document
from pinfold_compiler.edit.splice import is_same, rewritten
from pinfold_compiler.folder import read_folder
from pinfold_compiler.formats import as_text
from pinfold_compiler.lint import lint
from pinfold_compiler.testing import run_tests
from pinfold_runtime.core.bundle import unpack
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import decode_policy, encode_policy
from pinfold_runtime.core.statement import BundleRefused
from pinfold_runtime.core.trust import verify
from pinfold_runtime.core.urls import normalise_uri, url_host
from pinfold_runtime.wire import messages
from pinfold_runtime.wire.events import EventParser
from pinfold_runtime.wire.lines import LineReader
from tests.release import bundles
from tests.support.tools import ROOT

EXAMPLE = read_folder(ROOT / "policies")
YAML = b"\n".join(content for name, content in sorted(EXAMPLE.items()) if name.endswith(".yaml"))
PINS = {name: content for name, content in EXAMPLE.items() if name.endswith(".json")}
SIGNED = bundles.signed()
CLIENT_FILE = (
    b'{\n  // mine\n  "mcpServers": {"a": {"command": "x",}, /* c */ "b": {}},\n  "z": [1]\n}\n'
)


def _compile(files):
    compilation = compile_files(files, "policies")
    as_text(lint(compilation, now=0))
    if compilation.policy:
        decode_policy(encode_policy(compilation.policy))
        run_tests(compilation.policy, compilation.source.tests)


def policy(data):
    _compile({**PINS, "pinfold.yaml": data})


def pin(data):
    _compile({**EXAMPLE, "pins/time.json": data})


def yaml_edit(data):
    document = Document("", "f", data)
    if not document.faults and isinstance(document.data, dict):
        wanted = {**dict(list(document.data.items())[1:]), "added": {"to": ["a"]}}
        with suppress(PinfoldError):
            assert is_same(Document("", "f", rewritten(data, wanted, "f")).data, wanted)


def bundle(data):
    def no_keyless(signature, signer):
        raise AssertionError("no identity is trusted")

    with suppress(BundleRefused):
        found = unpack(data)
        verify(found.policy, found.signatures, bundles.trust_of(bundles.KEY), no_keyless)
        assert found.policy == unpack(SIGNED).policy


def framing(data):
    def parse(line):
        assert len(line) <= 200
        with suppress(messages.RpcError):
            messages.decode(line)
        messages.id_of_unreadable(line)

    lines, events = LineReader(200, parse, messages.id_of_unreadable, list), EventParser(200)
    step = data[0] + 1 if data else 1
    for start in range(0, len(data), step):
        lines.data_received(data[start : start + step])
        list(events.feed(data[start : start + step]))
    lines.connection_lost(None)


def client_file(data):
    try:
        text = data.decode()
        before = jsonc.parse(text)
    except (ValueError, RecursionError):
        return
    if isinstance(before, dict) and isinstance(servers := before.get("mcpServers", {}), dict):
        after = jsonc.parse(jsonc.with_members(text, ["mcpServers"], ["a"], {"new": {"x": 1}}))
        wanted = {name: entry for name, entry in servers.items() if name != "a"} | {"new": {"x": 1}}
        texts = [json.dumps(v, sort_keys=True) for v in (after, {**before, "mcpServers": wanted})]
        assert texts[0] == texts[1]


def uri(data):
    text = data.decode(errors="replace")
    with suppress(ValueError):
        url_host(text)
    try:
        normal = normalise_uri(text)
    except ValueError:
        return
    assert normalise_uri(normal) == normal


SEEDS = {
    policy: YAML,
    pin: PINS["pins/time.json"],
    yaml_edit: EXAMPLE["grants.yaml"] + EXAMPLE["pinfold.yaml"],
    bundle: SIGNED,
    framing: b'{"jsonrpc":"2.0","id":"a","result":{}}\n\nevent: message\r\ndata: {"id":1}\n\n',
    client_file: CLIENT_FILE,
    uri: b"https://Example.com:443/a/../%7eb/./c?d#e",
}
