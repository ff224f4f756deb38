"""Which addresses keep traffic away from other machines' eyes."""

import ipaddress
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_private_in_transit(url: str) -> bool:
    """HTTPS, or HTTP on loopback. Raises ValueError for a malformed URL."""
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))
