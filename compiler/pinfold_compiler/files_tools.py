"""The tools of the built-in server `files`. A bundle pins them like those of any server."""

from pinfold_runtime.core.pin import PIN_VERSION, Listing, Pin
from pinfold_runtime.core.policy import Launch, ToolClass
from pinfold_runtime.core.values import Json
from pinfold_runtime.files.limits import DEFAULT_READ_BYTES, MAX_MATCHES, MAX_READ_BYTES
from pinfold_runtime.wire.protocol import LEGACY_VERSIONS

LAUNCH = Launch(builtin="files")


def _text(description: str, **more: int) -> Json:
    return {"type": "string", "description": description, **more}


def _number(description: str, minimum: int, maximum: int = 2**53) -> Json:
    return {"type": "integer", "description": description, "minimum": minimum, "maximum": maximum}


def _flag(description: str) -> Json:
    return {"type": "boolean", "description": description}


def _tool(name: str, kind: ToolClass, description: str, required: Json, **optional: Json) -> Json:
    schema = {"type": "object", "properties": required | optional, "required": list(required)}
    hints = {"readOnlyHint": kind == "read", "destructiveHint": kind == "destructive"}
    return {
        "name": name,
        "description": description,
        "inputSchema": {**schema, "additionalProperties": False},
        "annotations": {**hints, "openWorldHint": False},
    }


_FILE = _text("The file's absolute path.")
_TOOLS = [
    _tool(
        "list",
        "read",
        "List the files and folders in a folder, with their sizes.",
        {"path": _text("The folder's absolute path.")},
        offset=_number("How many entries to skip.", 0),
    ),
    _tool(
        "read",
        "read",
        "Read a file. A big one comes in ranges of bytes, and a binary one as base64.",
        {"path": _FILE},
        offset=_number("The first byte to read.", 0),
        length=_number(f"How many bytes. Default: {DEFAULT_READ_BYTES}.", 1, MAX_READ_BYTES),
    ),
    _tool(
        "search",
        "read",
        "Find text in the names and lines of all files below a folder.",
        {
            "path": _text("The absolute path of a folder or file."),
            "text": _text(
                "Plain text within one line; not a pattern.", minLength=1, maxLength=1000
            ),
        },
        match_case=_flag("Tell upper case from lower case."),
        limit=_number("The most matches to return. Default: 100.", 1, MAX_MATCHES),
    ),
    _tool(
        "write",
        "write",
        "Create or replace a text file, and the folders above it. The old file goes to a trash.",
        {"path": _FILE, "content": _text("All of the file's new text.")},
    ),
    _tool(
        "edit",
        "write",
        "Replace one piece of text in a file. The old file goes to a trash.",
        {
            "path": _FILE,
            "old_text": _text("The exact text to replace. It must occur once.", minLength=1),
            "new_text": _text("What to put in its place."),
        },
        replace_all=_flag("Replace it wherever it occurs."),
    ),
    _tool(
        "move",
        "destructive",
        "Move or rename a file or folder. A file at the destination goes to a trash.",
        {
            "source": _text("Its absolute path."),
            "destination": _text("Its new absolute path, with its name."),
        },
    ),
    _tool(
        "delete",
        "destructive",
        "Move a file, or a folder with all that is in it, to a trash.",
        {"path": _text("Its absolute path.")},
    ),
]
PIN = Pin(
    version=PIN_VERSION,
    launch=LAUNCH.digest(),
    protocol=LEGACY_VERSIONS[0],
    capabilities={"tools": {}},
    listing=Listing(tools={tool["name"]: tool for tool in _TOOLS}),
)
