"""What `serve` and the web console share in running on uvicorn."""

import socket
import ssl
from typing import Any

import uvicorn


def server_config(app: Any, tls: ssl.SSLContext | None, **options: Any) -> uvicorn.Config:
    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        **options,
    )
    config.load()
    config.ssl = tls
    return config


def authority(listener: socket.socket) -> str:
    """Its address, as a URL spells it."""
    name, port = listener.getsockname()[:2]
    return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
