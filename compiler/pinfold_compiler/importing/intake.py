"""Taking candidates into an edit: their secrets out, their versions fixed, probed and pinned."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from pinfold_compiler.compile import compile_files
from pinfold_compiler.edit.policy_edit import PolicyEdit
from pinfold_compiler.edit.servers import connect_server
from pinfold_compiler.edit.spelling import inline
from pinfold_compiler.findings import errors_among
from pinfold_compiler.importing.candidate import Candidate, slug
from pinfold_compiler.importing.probe import Outcome, probe_all
from pinfold_compiler.importing.secret_texts import is_blank_to_fill, without_secrets
from pinfold_compiler.importing.versions import fixed_args, undated
from pinfold_compiler.pin_file import pin_name, render_pin
from pinfold_compiler.pinning import Pinner
from pinfold_compiler.servers import ServerSetup, server_setup
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.placeholders import secret_names
from pinfold_runtime.host.secrets import list_secrets, set_secret
from pinfold_runtime.upstream.listing import START_SECONDS

_LOOKUPS_AT_ONCE = 4


class Intake:
    def __init__(self, edit: PolicyEdit, host: Host, timeout: float = START_SECONDS) -> None:
        self.edit, self.host = edit, host
        self._pinner = Pinner(edit.folder, host, write=False, timeout=timeout)
        self._known = {n: server_setup(e).launch for n, e in edit.before.source.servers.items()}
        self._claimed = {secret.name for secret in list_secrets(host)}
        self._claimed.update(name for each in self._known.values() for name in secret_names(each))
        self._accepted: list[Candidate] = []

    def prepare(self, candidates: Sequence[Candidate], fix_versions: bool = True) -> None:
        for candidate in candidates:
            self._take_secrets_out(candidate)
        if fix_versions:
            with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
                list(pool.map(self._fix_version, candidates))

    def probe(self, candidates: Sequence[Candidate]) -> list[Outcome]:
        outcomes: dict[str, Outcome] = {}
        valid = []
        for candidate in candidates:
            try:
                valid.append((candidate, self.setup(candidate)))
            except PinfoldError as error:
                outcomes[candidate.name] = Outcome("failed", error=error)
        outcomes.update(
            zip((c.name for c, _ in valid), probe_all(self._pinner, valid), strict=True)
        )
        return [outcomes[candidate.name] for candidate in candidates]

    def setup(self, candidate: Candidate) -> ServerSetup:
        """With the settings that the policy has for it. Raises if the entry would not compile."""
        entry = candidate.entry | {"enabled": False}
        if candidate.name in self._known:
            kept = ("client_features", "roots", "on_drift", "ignore_drift", "optional_tools")
            written = self.edit.entry("servers", candidate.name)
            entry |= {key: written[key] for key in kept if key in written}
        policy = {"version": 1, "name": "trial", "servers": {candidate.name: entry}}
        compilation = compile_files({"pinfold.yaml": inline(policy).encode()}, "")
        if errors := errors_among(compilation.findings):
            raise PinfoldError(errors[0].message, errors[0].help)
        return server_setup(compilation.source.servers[candidate.name])

    def accept(self, candidate: Candidate, outcome: Outcome) -> list[str]:
        """Without a pin, the server is written switched off. Returns the keys that changed."""
        pin = outcome.pin
        changed = connect_server(self.edit, candidate.name, candidate.entry)
        if pin is None:
            self.edit.entry("servers", candidate.name)["enabled"] = False
        elif outcome.pinned and outcome.pinned.status != "unchanged":
            self.edit.put_file(pin_name(candidate.name), render_pin(pin))
        self._accepted.append(candidate)
        return changed

    def save(self) -> None:
        self.edit.save()
        self.store_secrets()

    def store_secrets(self) -> None:
        for candidate in self._accepted:
            for name, value in candidate.secrets.items():
                set_secret(self.host, name, value)

    def secret_name(self, candidate: Candidate, label: str) -> str:
        """One that is free, or that only this server uses today."""
        usual = candidate.name + ("" if label.lower() == "authorization" else f".{slug(label)}")
        own = (
            set(secret_names(self._known[candidate.name]))
            if candidate.name in self._known
            else set()
        )
        for other, launch in self._known.items() if own else ():
            if other != candidate.name:
                own.difference_update(secret_names(launch))
        taken = (self._claimed - own) | candidate.secrets.keys()
        names = (usual if number == 1 else f"{usual}-{number}" for number in count(1))
        name = next(name for name in names if name not in taken)
        self._claimed.add(name)
        return name

    def _take_secrets_out(self, candidate: Candidate) -> None:
        def reference(label: str, value: str) -> str:
            name = self.secret_name(candidate, label)
            if not is_blank_to_fill(value):
                candidate.secrets[name] = value
            return f"${{secret:{name}}}"

        candidate.entry = without_secrets(candidate.entry, reference)

    def _fix_version(self, candidate: Candidate) -> None:
        launch, old = candidate.launch, self._known.get(candidate.name)
        try:
            args = fixed_args(launch)
        except PinfoldError as error:
            candidate.notes.append(f"{error.message}; its next release may be quarantined")
            return
        gains_date = len(args) > len(launch.args)
        if old and gains_date and undated(old.args) == undated(args) != list(old.args):
            args = list(old.args)  # the same version keeps its date
        if args:
            candidate.entry["args"] = args
