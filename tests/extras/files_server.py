"""The decision and the server `files` in this process, so that a test can act between the two."""

import asyncio

from pinfold_runtime.core.callers import caller_named
from pinfold_runtime.core.decision import Evaluator, Situation, Target
from pinfold_runtime.host.home import Host, account_home
from pinfold_runtime.host.volume import LocalVolume
from pinfold_runtime.upstream.handshake import connect
from pinfold_runtime.upstream.transport import Endpoint
from pinfold_runtime.wire.messages import field
from pinfold_runtime.wire.protocol import META_JUDGED
from tests.support.policies import compiled

ALL = ["read", "write", "edit", "delete"]


def document(paths, **sections):
    folders = {"work": {"to": ["bot"], "paths": {str(p): rights for p, rights in paths.items()}}}
    people = {"audiences": {"team": {}}, "agents": {"bot": {"audiences": ["team"]}}}
    return {"version": 1, "name": "test", **people, "folders": folders, **sections}


class Files:
    """Consent is taken as given wherever the decision asks for it."""

    def __init__(self, paths, **sections):
        self.policy = compiled(document(paths, **sections), {}).valid_policy()
        self.caller = caller_named(self.policy, "bot")
        self.host = Host()
        self.after_the_decision = lambda: None

    def decide(self, tool, **args):
        evaluator = Evaluator(self.policy, LocalVolume())
        permit = evaluator.permit(self.caller, Target("files", tool))
        return evaluator.decide(permit, _plain(args), Situation(host={"home": account_home()}))

    def call(self, tool, **args):
        decision = self.decide(tool, **args)
        if decision.mode == "deny":
            return {"isError": True, "content": [{"text": f"{decision.rule}: {decision.detail}"}]}
        self.after_the_decision()
        return asyncio.run(self._send(tool, _plain(args), [name for name, _ in decision.matched]))

    def ok(self, tool, **args):
        result = self.call(tool, **args)
        assert not result["isError"], result
        return result["content"][0]["text"]

    def refused(self, tool, **args):
        result = self.call(tool, **args)
        assert result["isError"], result
        return result["content"][0]["text"]

    async def _send(self, tool, args, rules):
        server = self.policy.servers["files"]
        endpoint = Endpoint("files", server.launch, self.host, self.caller, lambda: self.policy)
        connection = await connect(endpoint, server.read_pin().protocol)
        try:
            meta = {META_JUDGED: {"call": "c1", "rules": rules}}
            params = {"name": tool, "arguments": args}
            result = await connection.request("tools/call", params, meta=meta)
        finally:
            await connection.close()
        return {key: field(result, key) for key in result}


def _plain(args):
    return {k: v if isinstance(v, (int, float)) else str(v) for k, v in args.items()}


def plant(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def contents(root):
    files = (p for p in root.rglob("*") if p.is_file() and not p.is_symlink())
    return {str(path.relative_to(root)): path.read_bytes() for path in files}
