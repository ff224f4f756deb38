import os
from urllib.parse import urlsplit

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pinfold_runtime.core.paths import within
from pinfold_runtime.core.urls import normalise_uri, uri_matches, url_host
from pinfold_runtime.host.volume import LocalVolume


@pytest.mark.parametrize(
    ("path", "folder", "inside"),
    [
        ("/srv/docs", "/srv/docs/", True),
        ("//srv//docs/./a/../b", "/srv/docs", True),
        ("/anything", "/", True),
        ("/srv/back\\slash", "/srv", True),
        ("/srv/$id.tsx/Outer$Inner.class/%a%", "/srv", True),
        ("/" + "a" * 4095, "/", True),
        ("/srv/docs-old/a", "/srv/docs", False),
        ("/srv/docs/../keys", "/srv/docs", False),
        ("/srv/DOCS/a", "/srv/docs", False),
        ("/srv", "/srv/docs", False),
        ("c:/Docs/a", "C:\\docs", True),
        ("C:\\docs\\..\\keys", "C:\\docs", False),
        ("D:\\docs\\a", "C:\\docs", False),
        ("\\\\nas\\share\\a", "\\\\nas\\share", True),
    ],
)
def test_within_as_text(path, folder, inside):
    assert within(path, folder) is inside


@pytest.mark.parametrize(
    "path",
    [
        *("", "docs/a", "~/a", "C:a", "\\a", "/caf\xe9/a\0", "/caf\xe9 ", "/caf\xe9/..\\..\\a"),
        *(
            "/cafe\u0301/a",
            "/" + "a" * 4096,
            "C:\\docs.\\a",
            "C:\\docs \\a",
            "C:\\a:stream",
            "\\\\?\\C:\\a",
        ),
    ],
    ids=range(14),
)
def test_a_path_that_can_be_read_in_two_ways_is_an_error(path):
    with pytest.raises(ValueError, match="path"):
        within(path, "/caf\xe9")


@pytest.mark.parametrize(
    "path", ["/$HOME/keys", "/ke${a}ys", "/$no_proxy/keys", "/keys/$_/..", "C:\\%HomePath%\\keys"]
)
def test_a_path_with_a_variable_that_a_server_may_expand_is_an_error(path):
    with pytest.raises(ValueError, match="variable"):
        within(path, "/keys")


def test_within_follows_links_for_a_local_server(tmp_path):
    docs, keys = tmp_path / "docs", tmp_path / "keys" / "deep"
    docs.mkdir()
    keys.mkdir(parents=True)
    (docs / "out").symlink_to(keys)
    (docs / "dangling").symlink_to("../keys/new")
    (docs / "loop").symlink_to("loop")
    (tmp_path / "alias").symlink_to("docs")

    def inside(path, folder=docs):
        return within(str(path), str(folder), LocalVolume())

    assert inside(f"{tmp_path}/alias/missing/../new")
    assert inside(docs / "new", tmp_path / "alias")
    assert not inside(docs / "out" / "id")
    assert not inside(docs / "dangling")
    assert inside(tmp_path / "DOCS" / "a") is os.path.exists(tmp_path / "DOCS")
    for unclear in (f"{docs}/out/../a", docs / "loop", "/proc/self/cwd/a", "C:\\docs"):
        with pytest.raises(ValueError, match="path"):
            inside(unclear)


def test_a_volume_that_ignores_case():
    class Folding:
        real = staticmethod(str)
        ignores_case = staticmethod(bool)

    assert within("/SRV/Keys/id", "/srv/keys", Folding())


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("HTTPS://Example.COM.:8443/a?b#c", "example.com"),
        ("https://good.example:pw@evil.example", "evil.example"),
        ("https://evil.example#@good.example", "evil.example"),
        ("http://[0:0::1]/", "::1"),
        ("http://127.0.0.1", "127.0.0.1"),
    ],
)
def test_host(url, host):
    assert url_host(url) == host


@pytest.mark.parametrize(
    "url",
    [
        *(
            "example.com",
            "//example.com",
            "https:example.com",
            "https:///example.com",
            " https://a.example",
        ),
        *(
            "https://good.example\\@evil.example",
            "https://a@b@c.example",
            "https://go\nod.example",
            "https://good.example/\t",
        ),
        *(
            "https://%67ood.example",
            "https://g\xf6od.example",
            "https://a\u3002example",
            "https://a..example",
        ),
        *(
            "http://0x7f.1",
            "http://2130706433",
            "http://127.1",
            "http://0177.0.0.1",
            "http://[::ffff:7f00:1]",
        ),
    ],
)
def test_a_url_that_parsers_read_differently_is_an_error(url):
    with pytest.raises(ValueError):
        url_host(url)


@given(st.lists(st.sampled_from([*"ab.:@/?#\\% []1", "//", "%2e", ".."]), max_size=9).map("".join))
def test_any_host_is_the_one_that_urllib_finds(rest):
    try:
        host = url_host(f"https://{rest}")
    except ValueError:
        return
    assert host == urlsplit(f"https://{rest}").hostname.removesuffix(".")


@pytest.mark.parametrize(
    ("uri", "normal"),
    [
        ("FILE://LocalHost/a//b/./c/../%64", "file:///a/b/d"),
        ("file:/a b/\xe9", "file:///a%20b/%C3%A9"),
        ("HTTPS://Example.com:443", "https://example.com/"),
        ("https://example.com:8443/a/%2e%2E/b?%c3%a9", "https://example.com:8443/b?%C3%A9"),
        ("note://Inbox/a/..", "note://Inbox/"),
        ("urn:isbn:1", "urn:isbn:1"),
    ],
)
def test_uris_have_one_spelling(uri, normal):
    assert normalise_uri(uri) == normal == normalise_uri(normal)


@pytest.mark.parametrize(
    "uri",
    [
        "a/b",
        "x://a/../../b",
        "x://a/..%2Fb",
        "x://a/%252e",
        "x://a\\b",
        "file://host/a",
        "file:///a?b",
        "x:%",
        "file:///docs/%%32E%%32E/keys",
        "x:/.//host/a",
        "https:host.example",
        "x://a/.\t./b",
        "x://a/.. ",
        "file:a",
        "https://u@a.example/",
    ],
)
def test_an_unclear_uri_is_an_error(uri):
    with pytest.raises(ValueError, match=r"UR[IL]"):
        normalise_uri(uri)


def test_a_glob_meets_both_spellings_of_punctuation():
    assert uri_matches("file:///c%2B%2B/a@b", "file:///c++/a%40*")
    assert not uri_matches("x://a%3Fb", "x://a?*")


@given(st.text("ab/", max_size=6), st.text("ab/*", max_size=6))
@example("a", "a*a")
def test_uri_globs_agree_with_fnmatch(uri, glob):
    from fnmatch import fnmatchcase

    assert uri_matches(uri, glob) == fnmatchcase(uri, glob)
