"""Files that change under the proxy, and the descriptors that it keeps."""

import os
import random
import resource
import shutil
import ssl
import subprocess
import time

import psutil
import pytest

from support.bulk import MIB
from support.http1 import request
from support.http2_frames import Error
from support.outrider import is_sanitized
from support.waiting import wait_until

PROMISED = 1.0  # Seconds within which a change is noticed.


def open_files(site):
    paths = (file.path for file in psutil.Process(site.proxy.process.pid).open_files())
    return [path for path in paths if path.startswith(f"{site.directory}/")]


def sparse(site, name, size):
    path = site.write(name, b"")
    os.truncate(path, size)
    return path


def swap_link(link, target):
    staged = link.with_name("..staged")
    staged.symlink_to(target)
    staged.rename(link)


@pytest.mark.parametrize("size", [10, 3 * MIB])
def test_a_replacement_of_the_same_size_and_time_has_new_bytes_and_a_new_etag(site, size):
    site.write("a", b"1" * size, mtime=1)
    old = site.get("a")
    site.write("a", b"2" * size, mtime=1)
    new = site.get("a", {"If-None-Match": old.get("ETag"), "If-Modified-Since": old.get("Date")})
    assert (new.status, new.body == b"2" * size) == (200, True)
    assert new.get("ETag") != old.get("ETag")


def test_a_file_that_is_created_rewritten_or_removed_is_noticed_at_once(site):
    path = site.directory / "a"
    assert site.get("a").status == 404
    for size in (5, 100_000, 50_000, 3 * MIB, 0, 7):
        path.write_bytes(b"x" * size)
        assert site.get("a").body == b"x" * size
    path.unlink()
    assert site.get("a").status == 404


def test_swapped_links_and_new_siblings_are_noticed_within_a_second(start_site, tmp_path):
    for release in "12":
        (tmp_path / release).mkdir()
        (tmp_path / release / "a").write_text(release)
    (tmp_path / "current").symlink_to("1")
    site = start_site(tmp_path / "current")
    assert site.get("a").body == b"1"
    swap_link(tmp_path / "current", "2")
    site.write("a.gz", b"2, compressed")
    due = time.monotonic() + PROMISED
    while time.monotonic() < due:  # Use must not keep the old one alive.
        site.get("a")
        time.sleep(0.05)
    assert site.get("a").body == b"2"
    assert site.get("a", {"Accept-Encoding": "gzip"}).body == b"2, compressed"


@pytest.mark.threaded
def test_a_mounted_config_map_is_served_through_its_updates(start_site):
    site = start_site(workers=2)
    (site.directory / "a.txt").symlink_to("..data/a.txt")
    client = site.dial("h2")
    for version in range(20):
        site.write(f"..{version}/a.txt", b"%d" % version)
        streams = [client.request(path="/a.txt") for _ in range(5 if version else 0)]
        swap_link(site.directory / "..data", f"..{version}")
        shutil.rmtree(site.directory / f"..{version - 1}", ignore_errors=True)
        assert {int(stream.wait_for_end().body) for stream in streams} <= {version - 1, version}
        wait_until(lambda: site.get("a.txt").body == b"%d" % version, "the new version")
    assert site.get("..data/a.txt").status == 404


@pytest.mark.parametrize("size", [MIB, 5 * MIB])
@pytest.mark.parametrize("protocol", ["h2", "h2-tls"])
def test_a_response_finishes_from_the_file_that_it_began_with(site, protocol, size):
    content = random.Random(size).randbytes(size)
    site.write("a", content)
    client = site.dial(protocol, auto_grant=False, window=size)
    stream = client.request(path=f"{site.prefix}/a").wait_for_body(65535)
    site.write("a", b"new")
    assert site.get("a").body == b"new"
    stream.resume()
    assert stream.wait_for_end().body == content


@pytest.mark.parametrize("size, left", [(3 * MIB, 0), (3 * MIB, 70_000), (64 * MIB, 6 * MIB)])
@pytest.mark.parametrize("protocol", ["h2", "h2-tls"])
def test_a_file_that_turns_out_shorter_ends_http2_with_goaway(site, protocol, size, left):
    path = sparse(site, "a", size)
    client = site.dial(protocol, auto_grant=False, window=size, keep_bodies=False)
    stream = client.request(path=f"{site.prefix}/a").wait_for_body(65535)
    os.truncate(path, left)
    stream.resume()
    assert client.wait_for_error() == Error.INTERNAL_ERROR
    assert not stream.ended


@pytest.mark.parametrize("protocol", ["h1", "h1-tls"])
def test_a_file_that_turns_out_shorter_closes_http1(site, protocol):
    path = sparse(site, "a", 64 * MIB)
    client = site.dial(protocol)
    client.send(request("GET", f"{site.prefix}/a") * 2)
    assert client.read_head().get("Content-Length") == str(64 * MIB)
    os.truncate(path, MIB)
    try:
        body = client.ends_with()
    except ssl.SSLError:
        body = client.unread
    assert len(body) < 64 * MIB and not any(body)
    assert site.get("a").body == bytes(MIB)


@pytest.mark.threaded
def test_stalled_downloads_hold_no_memory_and_cancelled_ones_no_descriptor(start_site):
    site = start_site()
    for n in range(40):
        sparse(site, str(n), 8 * MIB)
    client = site.dial("h2", auto_grant=False, window=8 * MIB, keep_bodies=False)
    streams = [client.request(path=f"/{n}") for n in range(20)]
    for stream in streams:
        stream.wait_for_body(65535)
    assert site.proxy.metric("outrider_buffer_memory_bytes", state="in_use") < MIB
    assert len(open_files(site)) == 20
    for stream in streams + [client.request(path=f"/{n}") for n in range(20, 40)]:
        stream.reset()
    client.settle()
    wait_until(lambda: not open_files(site), "the files to be closed")


def test_the_cache_takes_a_sixteenth_of_the_descriptors_at_most(start_site):
    site = start_site(launcher=["prlimit", "--nofile=160"])
    client = site.dial("h1")
    for n in range(200):
        site.write(str(n), b"%d" % n)
    for n in range(200):
        assert client.exchange("GET", f"/{n}").body == b"%d" % n
    assert len(open_files(site)) <= 10


@pytest.mark.skipif(is_sanitized(), reason="UBSan needs a descriptor to check a pointer")
def test_a_shortage_of_descriptors_is_503_and_passes(start_site):
    site = start_site(files={"fallback": "a"})
    site.write("a")
    client = site.dial("h1")
    assert client.exchange("GET", "/none.js").status == 404
    pid = site.proxy.process.pid
    usual = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, usual[1]))
    response = client.exchange("GET", "/a")
    resource.prlimit(pid, resource.RLIMIT_NOFILE, usual)
    assert (response.status, b"Too many open files" in response.body) == (503, True)
    assert client.exchange("GET", "/a").body == b"content"


def test_files_are_served_from_overlayfs(start_site, tmp_path):
    content = random.Random(0).randbytes(5 * MIB)
    for name in ("lower", "upper", "merged"):
        (tmp_path / name).mkdir()
    (tmp_path / "lower/large").write_bytes(content)
    (tmp_path / "upper/small").write_bytes(content[:100])
    mount = 'mount -t overlay overlay -o "lowerdir=$0/upper:$0/lower" "$0/merged" && exec "$@"'
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path]
    if subprocess.run([*launcher, "true"], capture_output=True).returncode != 0:
        pytest.skip("this machine allows no mount of overlayfs in a namespace")
    site = start_site(tmp_path / "merged", launcher=launcher)
    assert (site.get("small").body, site.get("large").body == content) == (content[:100], True)
