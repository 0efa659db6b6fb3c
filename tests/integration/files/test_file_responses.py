"""What browsers expect of a file. Sections named here are RFC 9110's."""

import email.utils
import gzip
import json
import random
import time
import urllib.parse

import pytest

from support.bulk import GIB, MIB
from support.http1 import request
from support.outrider import run

PROTOCOLS = ["h1", "h1-tls", "h2", "h2-tls"]
DIGITS = b"0123456789"
MTIME = 784111777
BEFORE, MODIFIED = "Sun, 06 Nov 1994 08:49:36 GMT", "Sun, 06 Nov 1994 08:49:37 GMT"


def seconds(date):
    return email.utils.parsedate_to_datetime(date).timestamp()


def fetch(client, target, fields=()):
    send = getattr(client, "fetch", None) or client.exchange
    return send("GET", target, fields)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_files_of_every_size_and_their_ranges_arrive_whole_on_one_connection(site, protocol):
    client = site.dial(protocol)
    for size in (0, 1, 16384, 32768, 32769, 300_000, 2 * MIB, 2 * MIB + 1, 5 * MIB + 7):
        content = random.Random(size).randbytes(size)
        site.write(f"{size}.bin", content)
        response = fetch(client, f"{site.prefix}/{size}.bin")
        assert (response.status, response.get("content-length")) == (200, str(size))
        assert response.body == content
        if size > 1:
            part = fetch(client, f"{site.prefix}/{size}.bin", {"range": f"bytes=77-{size - 2}"})
            assert (part.status, part.body == content[77:-1]) == (206, True)


@pytest.mark.parametrize("protocol", ["h2", "h2-tls"])
def test_streams_that_share_a_connection_get_their_own_bytes(site, protocol):
    # Together more than the proxy keeps copies of.
    contents = [random.Random(n).randbytes(n * 50_021) for n in range(24)]
    for n, content in enumerate(contents):
        site.write(str(n), content)
    client = site.dial(protocol, window=16 * MIB)
    streams = [client.request(path=f"{site.prefix}/{n}") for n in range(len(contents))]
    assert all(stream.wait_for_end().body == sent for stream, sent in zip(streams, contents))


def test_pipelined_requests_are_answered_in_order_and_head_has_no_body(site):
    large = random.Random(1).randbytes(3 * MIB)
    site.write("large", large)
    site.write("small", DIGITS)
    client = site.dial("h1")
    asked = [("GET", "large"), ("HEAD", "large"), ("GET", "none"), ("GET", "small")]
    client.send(b"".join(request(method, f"{site.prefix}/{name}") for method, name in asked))
    whole, head = client.read_response(), client.read_head()
    assert whole.body == large
    assert whole.fields[1:] == head.fields[1:]  # All but the date.
    assert client.read_response().status == 404
    assert client.read_response().body == DIGITS


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_file_over_4_gib_has_its_length_and_its_last_bytes(site, protocol):
    path = site.write("huge")
    with path.open("r+b") as file:
        file.seek(5 * GIB)
        file.write(DIGITS)
    assert site.get("huge", method="HEAD").get("Content-Length") == str(5 * GIB + 10)
    part = fetch(site.dial(protocol), f"{site.prefix}/huge", {"range": f"bytes={5 * GIB - 2}-"})
    assert part.get("content-range") == f"bytes {5 * GIB - 2}-{5 * GIB + 9}/{5 * GIB + 10}"
    assert part.body == b"\0\0" + DIGITS


@pytest.mark.long
def test_a_file_over_4_gib_arrives_whole(site):
    with site.write("huge", b"").open("r+b") as file:
        file.seek(4 * GIB)
        file.write(DIGITS)
    client = site.dial("h1")
    client.send(request("GET", f"{site.prefix}/huge"))
    client.read_head()
    assert all(client.read(MIB) == bytes(MIB) for _ in range(4096))
    assert client.read(10) == DIGITS


def test_the_extension_gives_the_type_in_any_case(site):
    types = {
        "a.html": "text/html; charset=utf-8",
        "a.min.mjs": "text/javascript; charset=utf-8",
        "a.css": "text/css; charset=utf-8",
        "a.wasm": "application/wasm",
        "a.svg": "image/svg+xml",
        "PHOTO.JPG": "image/jpeg",
        "a.tar.gz": "application/gzip",
        "a.unknown": "application/octet-stream",
        "a.": "application/octet-stream",
        "b.html/html": "application/octet-stream",
    }
    for name in types:
        site.write(name)
    assert {name: site.get(name).get("Content-Type") for name in types} == types


@pytest.mark.parametrize("name", ["a b.txt", "größe/日本語.txt", "a+b", "100%", "a?b#c", "a\\b"])
def test_names_are_decoded_once_and_the_query_is_ignored(site, name):
    site.write(name, name.encode())
    assert site.get(urllib.parse.quote(name, safe="/+") + "?v=1/../%zz").body == name.encode()


def test_a_file_has_validators_and_is_revalidated_unless_the_route_says_otherwise(site, start_site):
    site.write("a", mtime=MTIME)
    response = site.get("a")
    assert response.get("Last-Modified") == MODIFIED
    assert (response.get("Cache-Control"), response.get("Accept-Ranges")) == ("no-cache", "bytes")
    assert abs(seconds(response.get("Date")) - time.time()) < 60
    replica = start_site(files={"cache_control": "max-age=60, immutable"})
    replica.write("a")
    unchanged = replica.get("a", {"If-None-Match": response.get("ETag")})
    assert (unchanged.status, unchanged.get("ETag")) == (304, response.get("ETag"))
    assert unchanged.get("Cache-Control") == "max-age=60, immutable"


def test_last_modified_is_never_in_the_future(site):
    site.write("a", mtime=time.time() + 86400)
    assert seconds(site.get("a").get("Last-Modified")) <= time.time()


@pytest.mark.parametrize(
    "fields, status",
    [
        ([("If-None-Match", "TAG")], 304),
        ([("if-none-match", '"x", W/TAG')], 304),
        ([("If-None-Match", '"x"'), ("If-None-Match", "TAG")], 304),
        ([("If-None-Match", "*")], 304),
        ([("If-None-Match", '"x"'), ("If-Modified-Since", MODIFIED)], 200),
        ([("If-None-Match", "TAG"), ("Range", "bytes=99-")], 304),
        ([("If-Modified-Since", MODIFIED)], 304),
        ([("If-Modified-Since", "Sunday, 06-Nov-94 08:49:37 GMT")], 304),
        ([("If-Modified-Since", "Sun Nov  6 08:49:37 1994")], 304),
        ([("If-Modified-Since", BEFORE)], 200),
        ([("If-Modified-Since", "yesterday")], 200),
        ([("If-Match", "TAG"), ("If-Unmodified-Since", BEFORE)], 200),
        ([("If-Match", "W/TAG")], 412),
        ([("If-Unmodified-Since", BEFORE)], 412),
        ([("If-Unmodified-Since", MODIFIED)], 200),
        ([("Range", "bytes=0-1"), ("If-Range", "TAG")], 206),
        ([("Range", "bytes=0-1"), ("If-Range", MODIFIED)], 206),
        ([("Range", "bytes=0-1"), ("If-Range", "W/TAG")], 200),
        ([("Range", "bytes=0-1"), ("If-Range", BEFORE)], 200),
        ([("Range", "bytes=99-"), ("If-Range", '"x"')], 200),
    ],
    ids=str,
)
def test_preconditions_follow_section_13(site, fields, status):
    site.write("a", DIGITS, MTIME)
    tag = site.get("a").get("ETag")
    response = site.get("a", [(name, value.replace("TAG", tag)) for name, value in fields])
    assert (response.status, response.body) == (status, {200: DIGITS, 206: b"01"}.get(status, b""))


@pytest.mark.parametrize(
    "asked, status, content_range, body",
    [
        ("bytes=0-1", 206, "bytes 0-1/10", b"01"),
        ("bytes=5-999", 206, "bytes 5-9/10", b"56789"),
        ("bytes=10-", 416, "bytes */10", b""),
        ("Bytes=9-", 206, "bytes 9-9/10", b"9"),
        ("bytes=-3", 206, "bytes 7-9/10", b"789"),
        ("bytes=-99", 206, "bytes 0-9/10", DIGITS),
        ("bytes=-0", 416, "bytes */10", b""),
        ("bytes=8-" + "9" * 30, 206, "bytes 8-9/10", b"89"),
        ("bytes=" + "9" * 30 + "-", 416, "bytes */10", b""),
        *((ignored, 200, None, DIGITS)
          for ignored in ("bytes=3-2", "bytes=-", "bytes=", "bytes=0-1,4-5", "lines=0-1", "b")),
    ],
)
def test_ranges_follow_section_14(site, asked, status, content_range, body):
    site.write("a", DIGITS)
    response = site.get("a", {"Range": asked})
    assert (response.status, response.get("Content-Range")) == (status, content_range)
    assert response.body == body


@pytest.mark.parametrize(
    "accepted, coding",
    [
        ("gzip, deflate, br, zstd", "br"),
        ("GZIP", "gzip"),
        ("br;q=0, gzip", "gzip"),
        ("br; q=0.5, gzip;Q=0.8", "gzip"),
        ("*", "br"),
        ("*;q=0.1, identity", None),
        ("gzip;q=0.000", None),
        ("deflate", None),
        ("", None),
    ],
)
def test_a_compressed_sibling_is_sent_to_those_who_accept_it(site, accepted, coding):
    bodies = {None: b"plain", "gzip": gzip.compress(b"plain"), "br": b"brotli"}
    for suffix, body in zip(("", ".gz", ".br"), bodies.values()):
        site.write(f"a.css{suffix}", body)
    response = site.get("a.css", {"Accept-Encoding": accepted})
    assert (response.get("Content-Encoding"), response.body) == (coding, bodies[coding])
    assert response.get("Content-Type") == "text/css; charset=utf-8"
    assert response.get("Vary") == "Accept-Encoding"
    plain = site.get("a.css", {"If-None-Match": response.get("ETag")})
    assert (plain.status, plain.get("Vary")) == (200 if coding else 304, "Accept-Encoding")


def test_a_directory_has_its_index_and_is_redirected_to_its_slash(start_outrider, app, tmp_path):
    (tmp_path / "guide").mkdir()
    (tmp_path / "guide/index.html").write_text("guide")
    (tmp_path / "index.html").write_text("top")
    proxy = start_outrider("--files", f"/docs={tmp_path}", upstream=app)
    for target, location in (("/docs/guide", "/docs/guide/"), ("/docs?a=/b", "/docs/?a=/b")):
        response = proxy.fetch("GET", target)
        assert (response.status, response.get("Location")) == (301, location)
    assert proxy.fetch("GET", "/docs/").body == b"top"
    index = proxy.fetch("GET", "/docs//guide/")
    assert (index.body, index.get("Content-Type")) == (b"guide", "text/html; charset=utf-8")
    proxy.connect().send(request("GET", "/docsearch"))
    assert app.next_request().target == "/docsearch"  # The first that it hears of.


def test_the_fallback_stands_for_missing_pages_but_not_for_missing_assets(start_site):
    files = {"index": "home.htm", "fallback": "app/shell.html", "cache_control": "max-age=60"}
    site = start_site(prefix="/ui", files=files)
    assert site.get("users/7").status == 404
    site.write("app/shell.html", b"shell")
    site.write("home.htm", b"home")
    assert site.get("").body == b"home"
    page = {"Accept": "text/html,application/xml;q=0.9,*/*;q=0.8"}
    for name, fields in (("users/7", {}), ("app", {}), ("app/", {}), ("users/j.doe", page)):
        response = site.get(name, fields)
        assert (response.status, response.body) == (200, b"shell")
        assert response.get("Content-Type") == "text/html; charset=utf-8"
        assert response.get("Cache-Control") == "no-cache"
    assert site.get("main.js", {"Accept": "*/*"}).status == 404
    site.write(".env", b"secret")
    for name in ("branches/fix%2Flogin", "tree/main/.github", ".env"):
        assert site.get(name, page).body == b"shell", name
    assert site.get(".git/a.pack", {"Accept": "*/*"}).status == 404


@pytest.mark.parametrize("mtime", [0, 1, 315_532_800], ids=["1970", "nix", "zip"])
def test_a_file_of_a_reproducible_build_is_never_fresh_by_its_date(site, mtime):
    site.write("app.js", b"old", mtime)
    first = site.get("app.js")
    assert first.get("Last-Modified") is None
    site.write("app.js", b"new", mtime)
    for field in {"If-Modified-Since": "Tue, 01 Jan 1980 00:00:00 GMT"}, {
        "If-None-Match": first.get("ETag")
    }:
        assert site.get("app.js", field).body == b"new"


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE", "OPTIONS"])
def test_other_methods_are_not_allowed(site, method):
    path = site.write("a")
    response = site.dial("h1").exchange(method, f"{site.prefix}/a", body=b"new")
    assert (response.status, response.get("Allow")) == (405, "GET, HEAD")
    assert path.read_bytes() == b"content"


def test_files_are_counted_and_logged_under_their_route(start_site):
    site = start_site(options={"log.access": "all"})
    site.write("a", DIGITS)
    assert [site.get(name).status for name in "ab"] == [200, 404]
    for code in ("200", "404"):
        site.proxy.wait_for_metric("outrider_requests_total", 1, route="files", code=code)
    site.proxy.stop()
    lines = [json.loads(line) for line in site.proxy.stdout().splitlines()]
    assert [(line["route"], line["status"]) for line in lines] == [("files", 200), ("files", 404)]


@pytest.mark.parametrize(
    "files, message",
    [
        ({"index": "a/b.html"}, "must be a file's name alone"),
        ({"fallback": "../a.html"}, "must name a file in the directory"),
        ({"cache_control": "a\r\nSet-Cookie: b"}, "holds a line break"),
        ({"directory": ""}, "directory"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(tmp_path, files, message):
    route = {"name": "files", "files": {"directory": str(tmp_path), **files}}
    config = {"version": 1, "listeners": [{"name": "web", "address": ":0", "routes": [route]}]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    result = run("check", tmp_path / "config.json")
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


def test_a_mistyped_directory_is_refused_at_the_start(tmp_path):
    ports = [f"--{name}=127.0.0.1:0" for name in ("listen", "admin", "control")]
    result = run("run", *ports, "--files", f"/static={tmp_path}/statik")
    assert result.returncode != 0
    assert f"{tmp_path}/statik: No such file or directory" in result.stderr
