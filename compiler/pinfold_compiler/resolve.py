"""From the merged files to the policy that a bundle carries. Only meaning reaches its bytes."""

from collections.abc import Mapping
from typing import Any

from pinfold_compiler.model import CallerEntry, ResultsEntry
from pinfold_compiler.rules import ordered, resolve_rule
from pinfold_compiler.servers import Offer, resolve_servers
from pinfold_compiler.source import Source
from pinfold_runtime.core import policy
from pinfold_runtime.core.units import parse_duration, parse_size


def resolve(source: Source, offers: Mapping[str, Offer]) -> policy.Policy:
    return policy.Policy(
        version=policy.POLICY_VERSION,
        name=source.name or "",
        servers=resolve_servers(source, offers),
        audiences={name: policy.Audience(**_settings(a)) for name, a in source.audiences.items()},
        agents={
            name: policy.Agent(
                **_settings(agent),
                audiences=ordered(agent.audiences),
                keys=ordered(agent.keys),
                interactive=agent.interactive,
                unattended=agent.unattended,
            )
            for name, agent in source.agents.items()
        },
        grants={name: resolve_rule(rule, offers) for name, rule in source.grants.items()},
        guardrails={name: resolve_rule(rule, offers) for name, rule in source.guardrails.items()},
        admins={
            name: policy.Admin(role=a.role, keys=ordered(a.keys), accounts=ordered(a.accounts))
            for name, a in source.admins.items()
        },
        issuers={
            name: policy.Issuer(
                url=issuer.url,
                client_id=issuer.client_id,
                claim=issuer.claim,
                audiences={value: ordered(names) for value, names in issuer.audiences.items()},
                interactive=issuer.interactive,
            )
            for name, issuer in source.issuers.items()
        },
        folders={
            name: policy.Folder(
                to=ordered(folder.to),
                paths={path: tuple(sorted(set(rights))) for path, rights in folder.paths.items()},
            )
            for name, folder in source.folders.items()
        },
        workflows={
            name: policy.Workflow(agent=flow.agent, servers=ordered(map(str.lower, flow.servers)))
            for name, flow in source.workflows.items()
        },
    )


def _settings(entry: CallerEntry) -> dict[str, Any]:
    return {
        "description": entry.description,
        "tool_search": entry.tool_search and policy.ToolSearch(above=entry.tool_search.above),
        "results": entry.results and _results(entry.results),
        "may_request": entry.may_request,
    }


def _results(entry: ResultsEntry) -> policy.Results:
    return policy.Results(
        shorten_above=parse_size(entry.shorten_above) if entry.shorten_above else None,
        save_files=entry.save_files,
        quota=parse_size(entry.quota),
        keep=parse_duration(entry.keep),
    )
