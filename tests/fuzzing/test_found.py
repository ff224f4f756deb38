"""The seeds, and the inputs with which fuzzing found a fault."""

import pytest

from tests.fuzzing import targets

FOUND = [
    (targets.uri, b"https:/././/./.%a7e"),
    (targets.yaml_edit, b"nts:\n ? t"),
    (targets.client_file, b"// comment"),
    (targets.client_file, b" \x1c"),
    (targets.client_file, b"/* open"),
]


@pytest.mark.parametrize(
    ("target", "data"), [*targets.SEEDS.items(), *FOUND], ids=lambda v: getattr(v, "__name__", "")
)
def test_a_parser_keeps_its_promise(target, data):
    assert target(data) is None
