import base64
import io
import zipfile

import pytest

from pinfold_runtime.core.values import sha256
from tests.console.web import WebConsole
from tests.extras.files_server import ALL, plant
from tests.support.deployment import deploy

MARKUP = "<img src=x onerror=alert(1)>"
KEYS = {role: f"{role}-" + "k" * 40 for role in ("viewer", "operator")}


@pytest.fixture
def root(tmp_path):
    return plant(tmp_path / "project", {MARKUP: "precious"})


@pytest.fixture
def client(pinfold, fake, run, root):
    deploy(
        pinfold,
        {"s": fake().entry},
        audiences={"team": {"results": {"save_files": True}, "may_request": True}},
        folders={"work": {"to": "team", "paths": {str(root): ALL}}},
        admins={role: {"role": role, "keys": sha256(key.encode())} for role, key in KEYS.items()},
    )
    return run(server=None)


@pytest.fixture
def console(pinfold, client):
    with WebConsole(pinfold) as console:
        yield console


def test_an_operator_restores_a_file_and_the_audit_names_them(pinfold, client, console, root):
    client.call("files__delete", path=str(root / MARKUP))
    client.close()
    viewer, operator = map(console.visitor, KEYS.values())
    page = viewer.get("files").text
    assert "&lt;img src=x" in page and MARKUP not in page and "Restore" not in page
    restore = f"files/{pinfold.json('files', 'trash')[0]['id']}/restore"
    viewer.post(restore)
    assert not (root / MARKUP).exists()
    operator.post(restore)
    assert (root / MARKUP).read_text() == "precious"
    audit = viewer.get("files/audit", params={"path": str(root), "show": "changes"}).text
    assert all(f">{word}</td>" in audit for word in ("delete", "restore", "operator"))
    assert "No record matches" in viewer.get("files/audit", params={"path": "/other"}).text


def test_saved_files_are_downloaded_alone_by_call_and_by_run(pinfold, client, console):
    for content in (b"<svg>1</svg>", b"<svg>2</svg>"):
        data = base64.b64encode(content).decode()
        image = {"type": "image", "mimeType": "image/svg+xml", "data": data}
        client.call("s__act", result={"content": [image]})
    second, first = pinfold.json("results", "list")
    viewer = console.visitor(KEYS["viewer"])

    def zipped(path):
        archive = zipfile.ZipFile(io.BytesIO(viewer.get(path).content))
        return [archive.read(name) for name in archive.namelist()]

    older = viewer.get("results", params={"before": second["id"]}).text
    assert first["name"] in older and second["name"] not in older
    alone = viewer.get(f"results/{first['id']}")
    assert alone.content == b"<svg>1</svg>"
    assert alone.headers["content-disposition"].startswith("attachment")
    assert zipped(f"results/calls/{second['call']}") == [b"<svg>2</svg>"]
    assert zipped(f"results/runs/{first['run']}") == [b"<svg>1</svg>", b"<svg>2</svg>"]
    assert viewer.get("results/runs/none").status_code == 404


def test_a_request_is_shown_as_text_and_dismissed(pinfold, client, console):
    client.call("pinfold_request_access", server="tracker", reason=MARKUP)
    (request,) = pinfold.json("requests", "list")
    viewer, operator = map(console.visitor, KEYS.values())
    page = viewer.get("requests").text
    assert f"pinfold requests accept {request['id']}" in page and MARKUP not in page
    viewer.post(f"requests/{request['id']}/dismiss")
    operator.post(f"requests/{request['id']}/dismiss")
    assert pinfold.json("requests", "list", "--all")[0]["closed_by"] == "operator"
    assert "No request is waiting" in viewer.get("requests").text
