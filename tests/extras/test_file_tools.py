import base64
import errno
import os
import re
import time

import pytest

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.files import searching
from pinfold_runtime.files.limits import TRASH_SECONDS
from pinfold_runtime.files.trash import Trash
from tests.extras.files_server import ALL, Files, contents, plant


@pytest.fixture
def root(tmp_path):
    return plant(tmp_path / "project", {"a.txt": "one\ntwo\n", "src/b.py": "TWO = 2\n"})


@pytest.fixture
def files(root):
    return Files({root: ALL})


@pytest.fixture(params=["one volume", "two volumes"])
def volumes(request, monkeypatch):
    """Between volumes, only a rename within one folder works, and no hard link."""

    def within_a_folder(call):
        def guarded(source, target, src_dir_fd=None, dst_dir_fd=None, **options):
            if src_dir_fd and not os.path.sameopenfile(src_dir_fd, dst_dir_fd):
                raise OSError(errno.EXDEV, "Invalid cross-device link")
            return call(source, target, src_dir_fd=src_dir_fd, dst_dir_fd=dst_dir_fd, **options)

        return guarded

    if request.param == "two volumes":
        for name in ("replace", "link"):
            monkeypatch.setattr(os, name, within_a_folder(getattr(os, name)))


def test_list_shows_kinds_and_keeps_odd_names_on_one_line(root, files):
    (root / "link").symlink_to("/")
    os.mkfifo(root / "pipe")
    plant(root, {"x\ny": "", os.fsdecode(b"z\xff"): ""})
    assert files.ok("list", path=root).split("\n") == [
        *("a.txt (8 bytes)", "link (link)", "pipe (special file)", "src/"),
        *("x\\u000ay (0 bytes)", "z\\udcff (0 bytes)"),
    ]


def test_a_long_folder_comes_in_pages(root, files):
    plant(root, {f"many/{n:04}": "" for n in range(1003)})
    assert files.ok("list", path=root / "many").endswith("[3 more: list again with offset 1000]")
    assert files.ok("list", path=root / "many", offset=1002.0) == "1002 (0 bytes)"


@pytest.mark.parametrize("length", [4, 5, 7, 100])
def test_ranges_of_text_add_up_and_cut_no_character(root, files, length):
    text = "aé漢😀\r\n" * 3
    plant(root, {"t": text})
    read, offset = "", 0
    while offset is not None:
        blocks = files.call("read", path=root / "t", offset=offset, length=length)["content"]
        read += blocks[0]["text"]
        onward = re.search(r"offset (\d+)", blocks[-1]["text"])
        offset = onward and int(onward[1])
    assert read == text


def test_a_huge_file_is_read_at_any_place(root, files):
    with open(root / "huge", "wb") as file:
        file.seek(1 << 33)
        file.write(b"the end")
    assert files.ok("read", path=root / "huge", offset=1 << 33) == "the end"
    assert "only" in files.refused("read", path=root / "huge", offset=1 << 34)


def test_binary_files_come_as_base64(root, files):
    data = b"\x89PNG\0" + bytes(range(256))
    plant(root, {"p.png": data})
    (image,) = files.call("read", path=root / "p.png")["content"]
    assert (image["mimeType"], base64.b64decode(image["data"])) == ("image/png", data)
    part, remark = files.call("read", path=root / "p.png", offset=200, length=20)["content"]
    assert base64.b64decode(part["resource"]["blob"]) == data[200:220]
    assert "offset 220" in remark["text"]


def test_what_is_no_plain_file_is_refused_at_once(root, files):
    os.mkfifo(root / "pipe")
    assert "not a regular file" in files.refused("read", path=root / "pipe")
    assert "not a regular file" in files.refused("search", path=root / "pipe", text="x")
    assert "other than a file" in files.refused("write", path=root / "pipe", content="")
    assert "folder" in files.refused("read", path=root / "src")
    assert "No such file" in files.refused("read", path=root / "none")


def test_search_finds_names_and_lines_and_skips_binaries(root, files):
    plant(root, {"two.bin": b"\0two", "u.txt": "\ufeffÉTÉ\r\n"})
    found = files.ok("search", path=root, text="two").replace(f"{root}/", "").split("\n")
    assert found == ["a.txt:2: two", "src/b.py:1: TWO = 2", "two.bin"]
    assert "a.txt" not in files.ok("search", path=root, text="TWO", match_case=True)
    assert files.ok("search", path=root / "u.txt", text="été") == f"{root}/u.txt:1: ÉTÉ"
    assert "there are more" in files.ok("search", path=root, text="two", limit=2)
    assert files.ok("search", path=root, text=".*") == "[no matches]"


@pytest.mark.parametrize("shift", range(0, 40, 3))
def test_search_counts_lines_across_blocks(root, files, monkeypatch, shift):
    monkeypatch.setattr(searching, "_BLOCK_BYTES", 64)
    lines = ["x" * shift, *(["filler", "a needle", "y" * 70 + "needle" + "y" * 70] * 3)]
    plant(root, {"big": "\n".join(lines)})
    found = files.ok("search", path=root / "big", text="needle")
    numbers = [number for number, line in enumerate(lines, 1) if "needle" in line]
    assert list(map(int, re.findall(r"big:(\d+):", found))) == numbers


def test_write_makes_folders_and_keeps_the_mode(root, files):
    files.ok("write", path=root / "new/deep/c.txt", content="é")
    assert (root / "new/deep/c.txt").read_bytes() == "é".encode()
    (root / "a.txt").chmod(0o4750)
    files.ok("write", path=root / "a.txt", content="new")
    assert (root / "a.txt").stat().st_mode & 0o7777 == 0o750


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(root, files, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(root)
    monkeypatch.setattr(os, "fsync", full_disk)
    assert "No space" in files.refused("write", path=root / "a.txt", content="new")
    assert contents(root) == before


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_edit_keeps_how_the_file_was_saved(root, files, start, end):
    plant(root, {"e": f"{start}one{end}two{end}two{end}"})
    assert "2 times" in files.refused("edit", path=root / "e", old_text="two", new_text="2")
    assert "not in the file" in files.refused("edit", path=root / "e", old_text="3", new_text="")
    files.ok("edit", path=root / "e", old_text="one\ntwo", new_text="1\ntwo")
    files.ok("edit", path=root / "e", old_text="two", new_text="2", replace_all=True)
    assert (root / "e").read_bytes().decode() == f"{start}1{end}2{end}2{end}"


def test_an_edit_cannot_blow_a_file_up(root, files):
    plant(root, {"e": "x" * 100_000})
    blow_up = {"old_text": "x", "new_text": "y" * 100_000, "replace_all": True}
    assert "64 MiB" in files.refused("edit", path=root / "e", **blow_up)


def test_every_change_can_be_undone(root, files, volumes):
    (root / "src/link").symlink_to("b.py")
    (root / "src/b.py").chmod(0o755)
    before = contents(root)
    files.ok("edit", path=root / "a.txt", old_text="one", new_text="1")
    files.ok("write", path=root / "a.txt", content="gone")
    files.ok("delete", path=root / "src")
    assert contents(root) == {"a.txt": b"gone"}
    trash = Trash(files.host)
    items = list(trash.items())
    assert [(i.cause, i.kind, i.caller) for i in items] == [
        ("deleted", "folder", "bot"),
        *[("overwritten", "file", "bot")] * 2,
    ]
    displaced = [trash.restore(item.id)[1] for item in items]
    assert contents(root) == before
    assert os.readlink(root / "src/link") == "b.py"
    assert (root / "src/b.py").stat().st_mode & 0o777 == 0o755
    trash.restore(displaced[1].id, str(root / "elsewhere"))
    assert (root / "elsewhere").read_text() == "gone"


def test_move_keeps_what_it_replaces(root, files, volumes):
    assert "inside it" in files.refused("move", source=root / "src", destination=root / "src/x")
    assert "exists" in files.refused("move", source=root / "a.txt", destination=root / "src")
    files.ok("move", source=root / "src", destination=root / "new/lib")
    files.ok("move", source=root / "new/lib/b.py", destination=root / "a.txt")
    assert contents(root) == {"a.txt": b"TWO = 2\n"}
    trash = Trash(files.host)
    trash.restore(next(trash.items()).id)
    assert contents(root) == {"a.txt": b"one\ntwo\n"}


def test_restore_follows_no_link_and_replaces_no_folder(root, files, tmp_path):
    files.ok("delete", path=root / "src/b.py")
    trash = Trash(files.host)
    (item,) = trash.items()
    (root / "src/b.py").mkdir()
    with pytest.raises(PinfoldError, match="exists"):
        trash.restore(item.id)
    (root / "src").rename(tmp_path / "outside")
    (tmp_path / "outside/b.py").rmdir()
    (root / "src").symlink_to(tmp_path / "outside")
    with pytest.raises(PinfoldError, match="cannot restore"):
        trash.restore(item.id)
    assert contents(tmp_path / "outside") == {}
    assert list(trash.items()) == [item]


def test_old_items_leave_the_trash(root, files, monkeypatch):
    files.ok("delete", path=root / "a.txt")
    later = time.time() + TRASH_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    files.ok("delete", path=root / "src")
    assert [item.path for item in Trash(files.host).items()] == [str(root / "src")]


def test_a_tree_of_any_depth_is_searched_in_part_and_purged_whole(root, files):
    files.ok("write", path=f"{root}{'/d' * 1500}/f", content="deep")
    assert "1 files or folders could not be opened" in files.ok("search", path=root, text="deep")
    files.ok("delete", path=root / "d")
    assert Trash(files.host).purge(0) == 1
    assert os.listdir(files.host.home / "trash") == ["lock"]


def test_a_file_never_takes_the_name_of_a_folder_that_was_meant(root, files):
    plant(root, {"one": "1", "old/x": "x"})
    assert "ends with /" in files.refused("write", path=f"{root}/new/", content="")
    assert "ends with /" in files.refused("move", source=root / "one", destination=f"{root}/new/")
    files.ok("move", source=root / "old", destination=f"{root}/new/")
    assert (root / "new/x").exists()


def test_a_move_onto_a_hard_link_does_not_claim_to_have_moved(root, files):
    (plant(root, {"one": "1"}) / "two").hardlink_to(root / "one")
    assert "one file" in files.refused("move", source=root / "one", destination=root / "two")


def test_what_the_trash_cannot_name_is_not_replaced(root, files):
    plant(root, {"caf\udce9": "old"})
    (root / "link").symlink_to("caf\udce9")
    assert "not UTF-8" in files.refused("write", path=root / "link", content="new")
    assert (root / "link").read_text() == "old"
