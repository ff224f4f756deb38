"""`pinfold publish`: put a signed bundle where hosts fetch it."""

from pathlib import Path
from typing import Annotated

import typer

from pinfold.bundles import Credential
from pinfold.options import AsJson, example, new_command
from pinfold.output import print_json, say

app = new_command()


@app.command(
    epilog=example(
        "pinfold publish acme.pinfold oci://registry.example/acme/policy:main",
        "pinfold publish acme.pinfold /srv/policy",
    )
)
def publish(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The signed bundle.")],
    address: Annotated[
        str,
        typer.Argument(metavar="URL", help="oci://REGISTRY/NAME:TAG, https:// (PUT) or a folder."),
    ],
    credential: Credential = None,
    as_json: AsJson = False,
) -> None:
    """Publish a signed bundle. Refuses to replace a newer one."""
    from pinfold_compiler import publishing
    from pinfold_runtime.core.bundle import MAX_BUNDLE_SIZE
    from pinfold_runtime.host.channels.address import open_channel
    from pinfold_runtime.host.home import Host
    from pinfold_runtime.host.reading import read_bounded

    channel = open_channel(Host(), address, credential)
    changed = publishing.publish(read_bounded(file, MAX_BUNDLE_SIZE, "the bundle"), channel)
    if as_json:
        print_json({"address": channel.name, "changed": changed})
    else:
        say(f"{'Published' if changed else 'Already published'} at {channel.name}.", "green")
