"""From an address to its channel. Each kind is imported only when it is used."""

import os
import re
from pathlib import Path

from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.host.channels.base import TIME_LIMIT, Channel, ReadCredential
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.placeholders import fill_text, origin_of
from pinfold_runtime.host.secrets import check_secret_name

_HOST_OR_SCHEME = re.compile(r"(\w[\w-]*(?:\.[\w-]+)+|[\w.-]+:\d+|oci:|https?:)/", re.IGNORECASE)


def open_channel(
    host: Host, address: str, credential: str | None = None, time_limit: float = TIME_LIMIT
) -> Channel:
    """`credential` names a stored secret; without one, PINFOLD_CREDENTIAL may hold the value."""
    scheme, is_url, rest = address.strip().partition("://")
    if not is_url or scheme == "file":
        from pinfold_runtime.host.channels.folder import FolderChannel

        return FolderChannel(_file_url_path(rest) if is_url else _plain_path(address))
    if scheme.lower() not in ("oci", "http", "https"):
        raise UsageError(
            f'Pinfold has no channel of the kind "{scheme[:20]}"',
            "give oci://REGISTRY/NAME:TAG, an https:// address, a folder or a file",
        )
    if not rest.isprintable():
        raise UsageError("the address holds an invisible character", "type it again")
    if "@" in rest.split("/")[0]:
        raise UsageError(
            "a password in an address would show in logs and in the process list",
            "store it with `pinfold secret set NAME`, and pass --credential NAME",
        )
    from pinfold_runtime.host.channels.web import WebChannel, check_private

    if scheme.lower() == "oci":
        from pinfold_runtime.host.channels.registry import RegistryChannel, registry_origin

        return RegistryChannel(rest, _value(host, credential, registry_origin(rest)), time_limit)
    url = f"{scheme.lower()}://{rest}"
    check_private(url)
    return WebChannel(url, _value(host, credential, origin_of(url)), time_limit)


def _value(host: Host, credential: str | None, origin: str) -> ReadCredential:
    """Read at each use, so that a running `sync` takes up a rotated secret."""
    if credential is None:
        return lambda: os.environ.get("PINFOLD_CREDENTIAL", "").strip()
    check_secret_name(credential)
    return lambda: fill_text(f"${{secret:{credential}}}", host, sent_to=origin)


def _plain_path(address: str) -> Path:
    """A slip must not be published to a new local folder, where no host would find it."""
    if not address.strip():
        raise UsageError("the address is empty", "if it comes from a variable, set that")
    if (start := _HOST_OR_SCHEME.match(address)) and not os.path.isdir(start[1]):
        raise UsageError(
            f'"{start[0]}" is no folder here, and no address starts like that',
            "start with oci:// or https://, or with ./ for a new folder",
        )
    return Path(address)


def _file_url_path(after_scheme: str) -> Path:
    from urllib.request import url2pathname

    if not (path := after_scheme.removeprefix("localhost")).startswith("/"):
        raise UsageError("a file:// address has three slashes", "write file:///PATH, or just PATH")
    return Path(url2pathname(path))
