"""`pinfold sign`: add a signature to a bundle."""

from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import asdict

from pinfold.bundles import SIGSTORE_CONFIG, print_fields
from pinfold.options import AsJson, example, new_command
from pinfold.output import moment, print_json, say
from pinfold.passphrases import ask_passphrase
from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.core.units import parse_duration

app = new_command()


@app.command(
    epilog=example(
        "pinfold sign acme.pinfold --key acme.key", "pinfold sign acme.pinfold --keyless"
    )
)
def sign(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The bundle, changed in place.")],
    key: Annotated[Path | None, typer.Option(metavar="PREFIX.key", help="A private key.")] = None,
    keyless: Annotated[
        bool, typer.Option("--keyless", help="Sign with Sigstore, as this CI job or in a browser.")
    ] = False,
    expires: Annotated[
        str, typer.Option(metavar="DURATION", help="From then on the bundle allows nothing.")
    ] = "30d",
    sigstore_config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            envvar=SIGSTORE_CONFIG,
            help="The client trust config of a private Sigstore.",
        ),
    ] = None,
    browser: Annotated[
        bool, typer.Option("--browser", help="Sign in with a browser; look for no CI identity.")
    ] = False,
    oidc_client_id: Annotated[
        str, typer.Option(metavar="ID", help="The audience that Fulcio expects.")
    ] = "sigstore",
    as_json: AsJson = False,
) -> None:
    """Sign a bundle. Other signers' signatures stay; your earlier one is replaced."""
    from pinfold_compiler.keys import read_signing_key
    from pinfold_compiler.signing import sign_bundle, stated_signer, statement_in
    from pinfold_runtime.core.bundle import MAX_BUNDLE_SIZE, pack, unpack
    from pinfold_runtime.host.atomic import write_atomically
    from pinfold_runtime.host.reading import read_bounded

    if keyless == (key is not None):
        raise UsageError("say how to sign", "give either --key PREFIX.key or --keyless")
    if (lifetime := parse_duration(expires)) <= 0:
        raise UsageError("the bundle would be expired at once", "give --expires a time, like 30d")
    bundle = unpack(read_bounded(file, MAX_BUNDLE_SIZE, "the bundle"))
    signer: dict[str, object]
    if key:
        private = read_signing_key(key, lambda: ask_passphrase(str(key)))
        bundle = sign_bundle(bundle, private.sign, lifetime)
        signer = {"signer": private.public.name}
    else:
        from pinfold_compiler.sigstore_instance import KeylessSigner

        sigstore = KeylessSigner(sigstore_config, browser, oidc_client_id)
        bundle = sign_bundle(bundle, sigstore.sign, lifetime)
        identity, issuer = stated_signer(bundle.signatures[-1])
        signer = {"identity": identity, "issuer": issuer}
    write_atomically(file, pack(bundle))
    statement = statement_in(bundle.signatures[-1])
    release, until = statement.release, statement.predicate.expires
    assert until is not None
    if as_json:
        signatures = len(bundle.signatures)
        print_json(
            asdict(release) | signer | {"expires": until.timestamp(), "signatures": signatures}
        )
        return
    say(f'Signed {file}: "{release.policy}", serial {release.serial}.', "green")
    print_fields({"digest": release.digest, **signer, "expires": moment(until.timestamp())})
