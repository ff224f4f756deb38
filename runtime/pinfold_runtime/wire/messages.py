"""JSON-RPC messages. A result's values stay encoded, so a large one is scanned only once."""

import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from pinfold_runtime.core.values import Json
from pinfold_runtime.wire.protocol import INVALID_REQUEST, PARSE_ERROR

RequestId = int | str
# The values of a result: `Raw` where they came from a server, plain where the gate made them.
Result = dict[str, Any]

encode = msgspec.json.encode

_SURROGATES = rb"(?i)\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(ud[89a-f]\w\w))"


class Message(Struct):
    jsonrpc: str = ""
    id: RequestId | None = None
    method: str | None = None
    params: Json | None = None
    result: dict[str, Raw] | None = None
    error: Json | None = None


class RpcError(Exception):
    """A JSON-RPC error, from either side."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data

    @classmethod
    def from_json(cls, error: Json) -> "RpcError":
        code = error.get("code")
        return cls(
            code if isinstance(code, int) else 0, str(error.get("message")), error.get("data")
        )

    def to_json(self) -> Json:
        error = {"code": self.code, "message": self.message}
        return error if self.data is None else {**error, "data": self.data}


_decode: msgspec.json.Decoder[Message | list[Raw]] = msgspec.json.Decoder(Message | list[Raw])


def decode(frame: bytes | Raw) -> Message | list[Raw]:
    """Parse one message, or split a batch. Raises RpcError."""
    try:
        return _decode.decode(frame)
    except msgspec.ValidationError as error:
        raise RpcError(INVALID_REQUEST, f"Not a JSON-RPC message: {error}") from None
    except RecursionError:
        raise RpcError(INVALID_REQUEST, "The message is nested too deeply.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RpcError(PARSE_ERROR, f"The message is not valid JSON: {error}") from None


def without_half_characters(frame: bytes) -> bytes:
    """JavaScript that cuts text within an emoji leaves a lone surrogate, which is not Unicode."""
    return re.sub(_SURROGATES, lambda found: rb"\ufffd" if found[1] else found[0], frame)


def field(result: Result, key: str) -> Any:
    """One value of a result, parsed. None if it is absent."""
    value = result.get(key)
    return msgspec.json.decode(value) if isinstance(value, Raw) else value


def request(request_id: RequestId, method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def notification(method: str, params: Json | None = None) -> Json:
    message = {"jsonrpc": "2.0", "method": method}
    return message if params is None else {**message, "params": params}


def response(request_id: RequestId | None, answer: Result | Raw | RpcError) -> Json:
    if isinstance(answer, RpcError):
        return {"jsonrpc": "2.0", "id": request_id, "error": answer.to_json()}
    return {"jsonrpc": "2.0", "id": request_id, "result": answer}


def text_result(text: str, is_error: bool = False) -> Result:
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


_ID = rb'"id"\s*:\s*(-?\d{1,19}|"[^"\\]{0,200}")'
_SCALARS = rb'"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"'
_ID_AT_START = rb"\s*\{\s*(?:%b\s*,\s*)*%b\s*," % (_SCALARS, _ID)
_ID_AT_END = rb"[}\]\"]\s*,\s*%b(?:\s*,\s*%b)*\s*\}\s*\Z" % (_ID, _SCALARS)


def id_of_unreadable(frame: bytes) -> RequestId | None:
    """The id of a message too long or deep to parse, so that its call can fail alone."""
    found = re.match(_ID_AT_START, frame[:512]) or re.search(_ID_AT_END, frame[-512:])
    if not found:
        return None
    return found[1][1:-1].decode(errors="replace") if found[1][:1] == b'"' else int(found[1])
