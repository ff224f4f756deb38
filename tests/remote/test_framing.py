import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map

from pinfold_runtime.wire.events import EventParser
from pinfold_runtime.wire.headers import disagreement, mirror

LINES = ["\ufeff: comment", "", "id: 7", "retry: 250", "data:", "", "event: endpoint", "data: /a"]
LINES += ["", "data:one", "data:  two", "unknown: x", "", "id: 8", "data: cut short"]


def events_of(parser, chunks):
    return [(e.kind, e.data, e.too_long) for chunk in chunks for e in parser.feed(chunk)]


@given(st.sampled_from(["\n", "\r\n", "\r"]), st.integers(1, 200))
def test_events_read_the_same_however_lines_end_and_chunks_fall(ending, size):
    data, parser = ending.join(LINES).encode(), EventParser(1000)
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    assert events_of(parser, chunks) == [
        (b"endpoint", b"/a", False),
        (b"message", b"one\n two", False),
    ]
    assert (parser.last_id, parser.retry_seconds) == (b"7", 0.25)


@pytest.mark.parametrize("filler", [b"x" * 50_000, b"\ndata:" * 500], ids=["line", "lines"])
def test_an_event_over_the_limit_fails_alone_in_bounded_memory(filler):
    chunks = [b"data: start", *[filler] * 100, b"end\n\n", b":\n" * 200_000, b"data: next\n\n"]
    parser = EventParser(100_000)
    tracemalloc.start()
    first = events_of(parser, chunks[:-2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    [(_, ends, too_long)] = first
    assert too_long
    assert (ends[:5], ends[-3:]) == (b"start", b"end")
    assert peak < 500_000
    assert events_of(parser, chunks[-2:]) == [(b"message", b"next", False)]


@given(st.text() | st.integers(-(2**53), 2**53) | st.booleans() | st.just("=?base64?eA==?="))
def test_mirrored_headers_agree_with_the_official_sdk(value):
    inner = {"properties": {"v": {"type": "string", "x-mcp-header": "V"}}}
    tool = {"inputSchema": {"type": "object", "properties": {"o": inner}}}
    params = {"name": "tōol", "arguments": {"o": {"v": value}}}
    headers = mirror("tools/call", params, tool)
    theirs = mcp_param_headers(x_mcp_header_map(tool["inputSchema"]), params["arguments"])
    assert headers["mcp-param-v"] == theirs["Mcp-Param-V"]
    assert disagreement(headers, "tools/call", params, tool) is None
    assert disagreement(headers, "tools/call", {"name": "tōol"}, tool) == "mcp-param-v"
    assert disagreement(headers, "tools/call", {**params, "name": "x"}, tool) == "mcp-name"
