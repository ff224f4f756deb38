"""`scopes`: the files under a path may touch only some servers and audiences."""

import posixpath
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from pinfold_compiler.document import Route
from pinfold_compiler.findings import Finding, some, suggest
from pinfold_compiler.globs import is_glob
from pinfold_compiler.source import ROOT_FILES, Source
from pinfold_runtime.core.folders import FILES

# These bear on every server and audience, so no scoped file may hold them.
_POLICY_WIDE = ("admins", "issuers")

Touch = tuple[Route, str, str | None]  # where; "servers" or "audiences"; a name, or None for all


def check_scopes(source: Source) -> None:
    for path, scope in source.scopes.items():
        route = ("scopes", path)
        if source.locate(route)[0].name not in ROOT_FILES:
            message = "scopes count only in the policy folder's own pinfold.yaml"
            source.report("out-of-scope", route, message, "move them there")
            continue
        if not any(is_under(name, path) for name in source.documents):
            help = "give a file or folder, relative to the policy folder"
            source.report("matches-nothing", route, f'no policy file is under "{path}"', help)
        _check_known(source, (*route, "servers"), scope.servers, ("servers",))
        _check_known(source, (*route, "audiences"), scope.audiences, ("audiences", "agents"))
    if source.scopes:
        _check_files(source)


def is_under(file: str, path: str) -> bool:
    pattern = posixpath.normpath(path).strip("/").casefold()
    return any(fnmatchcase(file.casefold(), p) for p in (pattern, f"{pattern}/*"))


def _check_known(
    source: Source, route: Route, names: Iterable[str] | None, sections: tuple[str, ...]
) -> None:
    known = source.names(*sections) + [FILES] * (sections == ("servers",))
    for index, name in enumerate(names or ()):
        if source.is_whole and not is_glob(name) and not {name, name.lower()} & set(known):
            kind = sections[0].removesuffix("s")
            message = f'there is no {kind} "{name}"'
            source.report(f"unknown-{kind}", (*route, index), message, suggest(name, known))


def _check_files(source: Source) -> None:
    scopes_of = {
        file: [path for path in source.scopes if is_under(file, path)] for file in source.documents
    }
    for route, kind, name in _touches(source):
        for path in scopes_of[source.locate(route)[0].name]:
            allowed = getattr(source.scopes[path], kind)
            if allowed is not None and not _is_allowed(source, kind, name, allowed):
                what = f"all {kind}" if name is None else f'"{name}"'
                message = f'files under "{path}" may not touch {what}'
                help = f"keep to the {kind} of this scope ({some(allowed) or 'none'}), or move it"
                place, also = source.place(route), source.place(("scopes", path))
                source.findings.append(Finding("out-of-scope", place, message, help, also))


def _is_allowed(source: Source, kind: str, name: str | None, allowed: tuple[str, ...]) -> bool:
    if name is None:
        return False
    if kind == "servers":
        return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in allowed)
    if any(fnmatchcase(name, pattern) for pattern in allowed):
        return True
    audiences = source.agents[name].audiences if name in source.agents else ()
    return bool(audiences) and all(any(fnmatchcase(a, p) for p in allowed) for a in audiences)


def _touches(source: Source) -> Iterator[Touch]:
    def each(route: Route, kind: str, names: Iterable[str] | None) -> Iterator[Touch]:
        if names is None:
            yield route, kind, None
        yield from (((*route, index), kind, name) for index, name in enumerate(names or ()))

    yield from ((("servers", name), "servers", name) for name in source.servers)
    yield from ((("audiences", name), "audiences", name) for name in source.audiences)
    for name, agent in source.agents.items():
        yield from each(("agents", name, "audiences"), "audiences", agent.audiences or [name])
    for section, name, rule in source.rules():
        yield from each((section, name, "server"), "servers", rule.server)
        yield from each((section, name, "to"), "audiences", rule.to)
    for name, folder in source.folders.items():
        yield ("folders", name), "servers", FILES
        yield from each(("folders", name, "to"), "audiences", folder.to)
    for name, workflow in source.workflows.items():
        yield ("workflows", name, "agent"), "audiences", workflow.agent
        yield from each(("workflows", name, "servers"), "servers", workflow.servers)
    for section in _POLICY_WIDE:
        for name in getattr(source, section):
            yield from (((section, name), kind, None) for kind in ("servers", "audiences"))
