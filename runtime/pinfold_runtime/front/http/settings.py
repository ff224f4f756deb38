"""How `serve` listens, the names that it answers to, and what one agent may use."""

import os
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.host.placeholders import origin_of
from pinfold_runtime.wire.addresses import is_loopback, is_private_in_transit
from pinfold_runtime.wire.protocol import MAX_MESSAGE_BYTES


@dataclass(frozen=True)
class Limits:
    """Each is for one agent."""

    message_bytes: int = MAX_MESSAGE_BYTES
    calls: int = 256
    connections: int = 512
    idle_seconds: float = 600


@dataclass(frozen=True)
class Settings:
    listen: str
    certificate: Path | None = None
    key: Path | None = None
    proxies: tuple[str, ...] = ()  # the public URLs of the proxy in front
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        if bool(self.certificate) != bool(self.key):
            raise UsageError("TLS needs a certificate and a key", "give --tls-cert and --tls-key")
        if not (is_loopback(self.address[0]) or self.certificate or self.proxies):
            raise UsageError(
                f"keys sent to {self.listen} would cross the network unencrypted",
                "add --tls-cert and --tls-key, or declare the proxy that does TLS in front:"
                " --behind-proxy https://NAME",
            )
        for url in self.proxies:
            if not _is_public_url(url):
                raise UsageError(
                    f'"{url}" is not the https URL of a proxy',
                    "give the address that agents use, like --behind-proxy https://mcp.example.com",
                )

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        if not (port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536):
            raise UsageError(f'"{self.listen}" is not HOST:PORT', "write it like 127.0.0.1:8787")
        return host.strip("[]") or "127.0.0.1", int(port)

    def bind(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.address[0] else socket.AF_INET
        try:
            return socket.create_server(self.address, family=family, backlog=2048)
        except OSError as error:
            cause = (
                os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
            )
            raise PinfoldError(
                f"cannot listen on {self.listen}: {cause}", "choose another with --listen"
            ) from None

    def tls(self) -> ssl.SSLContext | None:
        if self.certificate is None:
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            raise PinfoldError(
                f"cannot use {self.certificate} with {self.key}: {error.strerror}",
                "give a PEM certificate chain and its key, without a passphrase",
            ) from None
        return context

    def certified_names(self) -> list[str]:
        if self.certificate is None:
            return []
        from cryptography import x509

        leaf = x509.load_pem_x509_certificates(self.certificate.read_bytes())[0]
        try:
            names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        except x509.ExtensionNotFound:
            return []
        return [str(n.value) for n in names if isinstance(n, (x509.DNSName, x509.IPAddress))]


def _is_public_url(url: str) -> bool:
    try:
        origin_of(url)
    except PinfoldError:
        return False
    return is_private_in_transit(url) and not urlsplit(url).query
