import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinfold_runtime.core.units import parse_duration, parse_size, spell_duration, spell_size
from pinfold_runtime.core.values import visible
from pinfold_runtime.host.masking import Mask
from pinfold_runtime.wire.lines import LineReader
from pinfold_runtime.wire.messages import id_of_unreadable


@given(
    st.lists(st.integers(1, 3000), max_size=5),
    st.lists(st.integers(1, 4000), min_size=1, max_size=4),
)
def test_lines_come_out_the_same_however_they_are_cut(sizes, cuts):
    lines = [bytes(48 + (n + at) % 70 for at in range(size)) for n, size in enumerate(sizes)]
    seen = []
    reader = LineReader(
        2000, seen.append, lambda ends: seen.append((ends[:512], ends[-512:])), list
    )
    data, turn = b"\n".join(lines), 0
    while data:
        cut, turn = cuts[turn % len(cuts)], turn + 1
        reader.data_received(data[:cut])
        data = data[cut:]
    reader.connection_lost(None)
    assert seen == [line if len(line) <= 2000 else (line[:512], line[-512:]) for line in lines]


@pytest.mark.parametrize(
    ("ends", "found"),
    [
        (b'{"jsonrpc":"2.0","id":7,"result":{"id":8,', 7),
        (b'{"result":{"id":8,"a":"..."},"jsonrpc":"2.0","id":7}', 7),
        (b'{"method": "tools/call", "params": {}, "id": "r7", "jsonrpc": "2.0"} ', "r7"),
        (b'{"result":{"a":"x","id":8}}', None),
    ],
)
def test_the_id_of_a_message_that_cannot_be_parsed(ends, found):
    assert id_of_unreadable(ends) == found


def test_what_leaves_no_ink_is_spelled_out():
    assert (
        visible("é\x1b\u200b\ufe0f\U000e0041\n", keep="\n")
        == "é\\u001b\\u200b\\ufe0f\\udb40\\udc41\n"
    )


def test_keys_that_mask_alike_stay_apart():
    masked = Mask(["hunter2"]).value({"hunter2": 1, "[secret]": 2})
    assert masked == {"[secret]": 1, "[secret]'": 2}


def test_sizes_and_durations_are_spelled_as_they_are_written():
    for text in ("256MiB", "1GB", "1001B"):
        assert spell_size(parse_size(text)) == text
    for text in ("30d", "90m", "0.5s"):
        assert spell_duration(parse_duration(text)) == text
