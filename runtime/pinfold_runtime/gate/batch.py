"""JSON-RPC batches: each member is judged alone, and the answers go back together."""

from typing import Any

from msgspec import Raw

from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.request import Request, Stream
from pinfold_runtime.gate.session import Session
from pinfold_runtime.wire import messages
from pinfold_runtime.wire.messages import RpcError
from pinfold_runtime.wire.protocol import INVALID_REQUEST

MAX_BATCH = 1000


def receive_batch(session: Session, members: list[Raw], stream: Stream) -> list[Request]:
    """The stream's last message is then a list of responses."""
    if not 0 < len(members) <= MAX_BATCH:
        problem = RpcError(INVALID_REQUEST, f"A batch holds 1 to {MAX_BATCH} messages.")
        stream(messages.response(None, problem))
        return []
    answers: Any = []
    unfinished = len(members)

    def collect(message: Json | None) -> None:
        nonlocal unfinished
        if message and "method" in message:
            stream(message)
            return
        if message:
            answers.append(message)
        unfinished -= 1
        if not unfinished:
            stream(answers or None)

    requests = []
    for member in members:
        try:
            if isinstance(message := messages.decode(member), list):
                raise RpcError(INVALID_REQUEST, "A batch cannot hold a batch.")
        except RpcError as error:
            collect(messages.response(messages.id_of_unreadable(bytes(member)), error))
        else:
            requests += session.receive(message, collect)
    return requests
