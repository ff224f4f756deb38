"""`pinfold apply`: build, sign and deploy in one step, for a host that answers to nobody else."""

from contextlib import suppress

from pinfold.bundles import report_deployed
from pinfold.options import AsJson, Policies, example, new_command
from pinfold.output import print_json

app = new_command()


@app.command(epilog=example("pinfold apply"))
def apply(policies: Policies = None, as_json: AsJson = False) -> None:
    """Lint, test and activate the policy on this host, signed with its own key."""
    from pinfold_compiler.compile import checked_policy
    from pinfold_compiler.folder import find_policy_folder
    from pinfold_compiler.git import GitFailed
    from pinfold_compiler.provenance import commit_of
    from pinfold_compiler.release import apply_policy
    from pinfold_runtime.host.deploying import require_own_trust
    from pinfold_runtime.host.home import Host

    host, folder = Host(), find_policy_folder(policies)
    require_own_trust(host)
    policy, commit = checked_policy(folder), None
    with suppress(GitFailed):  # the serial is now, so the commit is only for the record
        commit = commit_of(folder)
    deployed = apply_policy(host, policy, commit.id if commit else None)
    if as_json:
        print_json(deployed.verified.release)
    else:
        report_deployed(host, deployed)
