"""`pins/<server>.json`: a pin, laid out for review."""

from pathlib import Path

import msgspec

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.pin import MAX_DEFINITION_DEPTH, PIN_VERSION, Pin, is_deeper
from pinfold_runtime.core.values import Json, encode_sorted, visible


def pin_name(server: str) -> str:
    """The pin's POSIX path within the policy folder."""
    return f"pins/{server.lower()}.json"


def pin_path(folder: Path, server: str) -> Path:
    return folder / pin_name(server)


def render_pin(pin: Pin) -> bytes:
    text = msgspec.json.format(encode_sorted(pin), indent=2).decode()
    return f"{visible(text, keep=chr(10))}\n".encode()


def read_pin(data: bytes) -> Pin:
    again = "restore the file from git, or write it anew with `pinfold pin`"
    try:
        pin = msgspec.json.decode(data.decode("utf-8-sig"), type=Pin)
    except UnicodeDecodeError:
        raise PinfoldError("the pin is not UTF-8", again) from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise PinfoldError(f"the pin cannot be read: {error}", again) from None
    if pin.version != PIN_VERSION:
        raise PinfoldError(f"the pin has format version {pin.version}", "upgrade Pinfold")
    if _is_too_deep(pin.capabilities):
        raise PinfoldError("the pin's capabilities are nested too deep", again)
    for listing in pin.listings(None):
        for name, definition in (*listing.tools.items(), *listing.prompts.items()):
            if definition.get("name") != name:
                raise PinfoldError(f'the pin files another name under "{name}"', again)
            if _is_too_deep(definition):
                message = f'"{name}" is nested over {MAX_DEFINITION_DEPTH} levels deep in the pin'
                raise PinfoldError(message, again)
    return pin


def _is_too_deep(value: Json) -> bool:
    """Counting brackets clears most definitions without walking them."""
    encoded = msgspec.json.encode(value)
    brackets = encoded.count(b"{") + encoded.count(b"[")
    return brackets > MAX_DEFINITION_DEPTH and is_deeper(value, MAX_DEFINITION_DEPTH)
