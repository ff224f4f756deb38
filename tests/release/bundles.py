"""Bundles of every kind, made in-process."""

import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime

from msgspec.structs import replace

from pinfold_compiler.keys import SigningKey
from pinfold_compiler.release import build_bundle
from pinfold_runtime.core.bundle import pack
from pinfold_runtime.core.policy import Audience, Policy
from pinfold_runtime.core.statement import decode_statement, encode_statement
from pinfold_runtime.core.trust import Trust
from pinfold_runtime.host.journal.records import decode_record
from pinfold_runtime.host.journal.store import open_store
from pinfold_runtime.host.trusting import change_trust

DAY = 86_400
KEY, SECOND, THIRD, STRANGER = (SigningKey() for _ in range(4))


def unsigned(serial=100, name="acme", note=""):
    audiences = {"team": Audience(description=note or f"release {serial}")}
    return build_bundle(Policy(version=1, name=name, audiences=audiences), serial, "c0ffee")


def signature(bundle, key=KEY, age=0, life=30 * DAY):
    """Made `age` seconds ago, and good for `life` seconds from then."""
    signed, expires = (datetime.fromtimestamp(time.time() - age + t, UTC) for t in (0, life))
    return key.sign(encode_statement(decode_statement(bundle.statement).release, signed, expires))


def with_signatures(bundle, *signatures):
    return pack(replace(bundle, signatures=signatures))


def signed(serial=100, name="acme", note="", keys=(KEY,), **times):
    bundle = unsigned(serial, name, note)
    return with_signatures(bundle, *(signature(bundle, key, **times) for key in keys))


def trust_of(*keys, **limits):
    return Trust(version=1, policy="acme", signers=tuple(key.public for key in keys), **limits)


def set_trust(host, *keys, **limits):
    change_trust(host, lambda _: trust_of(*keys, **limits))


def journalled(host, kind):
    with closing(open_store(host)) as store:
        lines = store.execute("SELECT line FROM journal ORDER BY id")
    return [record for (line,) in lines if (record := decode_record(line)).kind == kind]


def modules_after_loading(pinfold):
    """In a new process."""
    script = """if True:
        import sys
        before = set(sys.modules)
        from pinfold_runtime.host.activation import Host, load_active
        load_active(Host())
        print(*sys.modules.keys() - before)
    """
    command = [sys.executable, "-c", script]
    return set(subprocess.check_output(command, env=pinfold.env, text=True).split())


def self_signed(folder):
    """The files of a certificate for 127.0.0.1, and of its key."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-subj", "/CN=loopback"]
    command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key
