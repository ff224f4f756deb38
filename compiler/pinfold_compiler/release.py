"""From a compiled policy to a bundle."""

import time
from datetime import UTC, datetime

from pinfold_compiler.keys import SigningKey
from pinfold_runtime.core.bundle import Bundle
from pinfold_runtime.core.policy import Policy, encode_policy
from pinfold_runtime.core.statement import Release, encode_statement
from pinfold_runtime.core.trust import Trust
from pinfold_runtime.core.values import sha256
from pinfold_runtime.host.deploying import Deployed, deploy_own
from pinfold_runtime.host.home import Host


def build_bundle(policy: Policy, serial: int, commit: str | None = None) -> Bundle:
    content = encode_policy(policy)
    return Bundle(content, encode_statement(Release(sha256(content), policy.name, serial, commit)))


def apply_policy(host: Host, policy: Policy, commit: str | None = None) -> Deployed:
    """Sign and deploy on this host alone. The key is made for this one bundle, and never stored."""
    key = SigningKey()
    content = encode_policy(policy)
    release = Release(sha256(content), policy.name, int(time.time()), commit)
    signature = key.sign(encode_statement(release, signed=datetime.now(UTC)))
    trust = Trust(version=1, policy=policy.name, signers=(key.public,), own=True)
    return deploy_own(host, Bundle(content, b"", (signature,)), trust)
