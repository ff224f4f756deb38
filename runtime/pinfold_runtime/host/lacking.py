"""Which secrets and sign-ins a policy needs that this host does not have."""

from msgspec import Struct

from pinfold_runtime.core.policy import Policy
from pinfold_runtime.host.credentials import all_credentials
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.placeholders import secret_names


class Lack(Struct, frozen=True):
    server: str
    what: str
    command: str  # that provides it

    def __str__(self) -> str:
        return f'server "{self.server}" needs {self.what}: run `{self.command}`'


def lacking(host: Host, policy: Policy) -> list[Lack]:
    """A value that any one agent has counts as there."""
    stored = {(credential.kind, credential.name) for credential in all_credentials(host)}
    lacks = []
    for name, server in sorted(policy.servers.items()):
        if not server.enabled:
            continue
        for secret in secret_names(server.launch):
            if ("secret", secret) not in stored:
                lacks.append(Lack(name, f'the secret "{secret}"', f"pinfold secret set {secret}"))
        oauth = server.launch.oauth
        if oauth and oauth.grant == "authorization_code" and ("sign-in", name) not in stored:
            lacks.append(Lack(name, "a sign-in", f"pinfold auth {name}"))
    return lacks
