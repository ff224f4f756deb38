"""Files in, policy and findings out. Nothing here starts a server or opens a connection."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from pinfold_compiler.conditions.check import check_conditions
from pinfold_compiler.conditions.subjects import Subjects
from pinfold_compiler.document import Document
from pinfold_compiler.findings import Finding, PolicyError, errors_among, in_order, some
from pinfold_compiler.folder import read_folder, shown_path
from pinfold_compiler.folders import add_files_server, with_folders
from pinfold_compiler.ignores import Ignore, read_ignores
from pinfold_compiler.launches import check_texts
from pinfold_compiler.references import check_references, check_settings
from pinfold_compiler.resolve import resolve
from pinfold_compiler.result_limits import check_result_limits
from pinfold_compiler.rules import check_selectors
from pinfold_compiler.scopes import check_scopes
from pinfold_compiler.servers import Offer, ServerSetup, check_launch, read_offer, server_setup
from pinfold_compiler.source import Source
from pinfold_compiler.testing import run_tests
from pinfold_compiler.workflows import check_workflows
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.report.words import counted


class Compilation(Struct, frozen=True):
    source: Source  # the entries as written, and where each stands
    offers: dict[str, Offer]  # by server, for those with a pin
    subjects: Subjects
    ignores: list[Ignore]
    draft: Policy  # all that could be resolved despite errors: to compare, never to enforce
    findings: list[Finding]  # the errors

    @property
    def policy(self) -> Policy | None:
        return None if self.findings else self.draft

    @property
    def documents(self) -> dict[str, Document]:
        return self.source.documents

    def valid_policy(self) -> Policy:
        if self.policy is None:
            raise PolicyError(self.findings)
        return self.draft


def compile_files(files: Mapping[str, bytes], shown_as: str) -> Compilation:
    """Finds every error. `lint.lint` adds the warnings. Findings name files under `shown_as`."""
    source = Source(files, shown_as)
    check_settings(source)
    offers = {}
    for name in sorted(source.servers):
        check_launch(source, name)
        if offer := read_offer(source, name):
            offers[name] = offer
    add_files_server(source, offers)
    check_references(source, offers)
    for route, entry in source.naming_rules():
        check_selectors(source, route, entry, offers)
    check_texts(source)
    check_scopes(source)
    ignores = read_ignores(source)
    draft, subjects = with_folders(resolve(source, offers)), Subjects(offers)
    check_conditions(source, draft, subjects)
    check_workflows(source, draft)
    check_result_limits(source, draft)
    return Compilation(
        source, offers, subjects, ignores, draft, in_order(errors_among(source.findings))
    )


def compile_folder(folder: Path) -> Compilation:
    return compile_files(read_folder(folder), shown_path(folder))


def load_policy(folder: Path) -> Policy:
    return compile_folder(folder).valid_policy()


def checked_policy(folder: Path) -> Policy:
    """The policy, if it has no errors and its tests pass."""
    compilation = compile_folder(folder)
    policy = compilation.valid_policy()
    if failed := [r.name for r in run_tests(policy, compilation.source.tests) if not r.passed]:
        message = f"{counted(len(failed), 'test')} of the policy failed: {some(failed)}"
        raise PinfoldError(message, "`pinfold test` shows why")
    return policy


def load_servers(folder: Path) -> dict[str, ServerSetup]:
    """By lower-case name. Needs no pins, and only the `servers` sections to be valid."""
    return servers_in(read_folder(folder), shown_path(folder))


def servers_in(files: Mapping[str, bytes], shown_as: str) -> dict[str, ServerSetup]:
    source = Source(files, shown_as, only="servers")
    for name in source.servers:
        check_launch(source, name)
    if errors_among(source.findings):
        raise PolicyError(in_order(source.findings))
    return {name: server_setup(entry) for name, entry in sorted(source.servers.items())}
