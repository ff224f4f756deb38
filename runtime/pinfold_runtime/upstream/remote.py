"""Chooses the transport for a server that has a URL."""

from pinfold_runtime.upstream.transport import Endpoint, Transport


def remote_transport(endpoint: Endpoint) -> Transport:
    if endpoint.launch.transport == "sse":
        from pinfold_runtime.upstream.sse import SseTransport

        return SseTransport(endpoint)
    from pinfold_runtime.upstream.streamable import StreamableTransport

    return StreamableTransport(endpoint)
