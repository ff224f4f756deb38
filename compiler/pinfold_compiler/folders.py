"""`folders`: its checks, the built-in server `files`, and the grant that each entry counts as."""

from msgspec import Raw
from msgspec.structs import replace

from pinfold_compiler.files_tools import LAUNCH, PIN
from pinfold_compiler.model import ServerEntry
from pinfold_compiler.servers import Offer, offer_of
from pinfold_compiler.source import Source
from pinfold_runtime.core.folders import FILES, HOME, NEEDS, grant_name, main_need, upwards
from pinfold_runtime.core.paths import loosely, normalise
from pinfold_runtime.core.policy import Folder, Policy, Rule, Server
from pinfold_runtime.core.values import encode_sorted

_OFFER = offer_of(PIN, ServerEntry())


def add_files_server(source: Source, offers: dict[str, Offer]) -> None:
    """Lets rules, tests and workflows name `files`."""
    if not source.names("folders"):
        return
    if source.defines("servers", FILES):
        message = f'"{FILES}" is the name of the built-in server that `folders` uses'
        source.report("duplicate-name", ("servers", FILES), message, "rename this server")
        return
    offers[FILES] = _OFFER
    for name in source.folders:
        _check_paths(source, name)
        _check_edit_rights(source, name)
    for name, grant in source.grants.items():
        for index, server in enumerate(grant.server):
            if server.lower() == FILES:
                source.report(
                    "matches-nothing",
                    ("grants", name, "server", index),
                    f'a grant gives nothing on "{FILES}"',
                    "give rights under `folders`, and ask for consent with a guardrail",
                )


def with_folders(policy: Policy) -> Policy:
    if not policy.folders or FILES in policy.servers:
        return policy
    server = Server(
        launch=LAUNCH,
        pin=Raw(encode_sorted(PIN)),
        classes=_OFFER.classes,
        description="Read, search and change files in the folders that the policy names.",
    )
    folders = {name: _tidied(folder) for name, folder in policy.folders.items()}
    grants = {name: _without_files(rule) for name, rule in policy.grants.items()}
    grants |= {grant_name(name): _as_grant(folder) for name, folder in folders.items()}
    return replace(policy, servers=policy.servers | {FILES: server}, grants=grants, folders=folders)


def _check_paths(source: Source, name: str) -> None:
    seen: dict[str, str] = {}
    for path in source.folders[name].paths:
        route = ("folders", name, "paths", path)
        if fault := _fault(path):
            help = f"write it like /srv/project or {HOME}/notes"
            source.report("bad-value", route, fault, help, key=True)
        elif (first := seen.setdefault(loosely(_tidy(path)), path)) != path:
            message = f'"{path}" and "{first}" can be the same folder'
            source.report("duplicate-key", route, message, "keep one", key=True)
    if not any(source.folders[name].paths.values()):
        help = "`[]` only carves a folder out of a path in the same entry: move it there"
        source.report("matches-nothing", ("folders", name), f'"{name}" gives no right', help)


def _check_edit_rights(source: Source, name: str) -> None:
    """Entries add up, so any other may give the `read`."""
    for path, rights in source.folders[name].paths.items():
        if "edit" in rights and "read" not in rights and not _fault(path):
            others = (folder.paths for other, folder in source.folders.items() if other != name)
            readable = {p for paths in others for p, has in paths.items() if "read" in has}
            if {_tidy(p) for p in readable if not _fault(p)}.isdisjoint(upwards(_tidy(path))):
                route, help = ("folders", name, "paths", path), "add `read`"
                source.report("matches-nothing", route, "`edit` works only with `read`", help)


def _fault(path: str) -> str | None:
    rest = "/" if path == HOME else path.removeprefix(HOME)
    if not rest.startswith("/"):
        return "the path does not start with /"
    if "${" in rest:
        return f"the only placeholder that a path takes is {HOME}, at its start"
    if "*" in rest or "?" in rest:
        return "a path is no glob: it names one file or folder, and all below it"
    if ".." in rest.split("/"):
        return "the path holds `..`"
    try:
        normalise(rest)
    except ValueError as error:
        return str(error)
    return None


def _tidy(path: str) -> str:
    if not path.startswith(HOME):
        return normalise(path)
    return HOME + normalise("/" + path.removeprefix(HOME)).rstrip("/")


def _tidied(folder: Folder) -> Folder:
    paths = {_tidy(path): rights for path, rights in folder.paths.items() if not _fault(path)}
    return replace(folder, paths=paths)


def _without_files(rule: Rule) -> Rule:
    if FILES not in rule.tools and FILES not in rule.resources:
        return rule
    return replace(
        rule,
        tools={server: names for server, names in rule.tools.items() if server != FILES},
        resources={server: globs for server, globs in rule.resources.items() if server != FILES},
    )


def _as_grant(folder: Folder) -> Rule:
    given = {right for rights in folder.paths.values() for right in rights}
    tools = tuple(tool for tool in sorted(NEEDS) if main_need(tool)[1] in given)
    return Rule(mode="allow", to=folder.to, tools={FILES: tools} if tools else {})
