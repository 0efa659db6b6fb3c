"""What is never served."""

import os
import socket
import stat

import pytest


@pytest.fixture
def secret(site, whole_site):
    """Just outside the directory, with a name that begins as the directory's does."""
    outside = whole_site.directory.with_name(whole_site.directory.name + "-private")
    outside.mkdir(exist_ok=True)
    (outside / "secret").write_text("secret")
    return outside / "secret"


def test_a_missing_file_is_404_and_a_forbidden_one_403(site):
    site.write("closed").chmod(0)
    site.write("private/a").parent.chmod(0)
    site.write("a")
    for name in ("none", "none/a", "a/", "a/b", "x" * 300, "x/" * 3000):
        response = site.get(name)
        assert (response.status, response.proxy_error) == (404, "destination_not_found")
    for name in ("closed", "private/a"):
        response = site.get(name)
        assert (response.status, response.proxy_error) == (403, "http_request_denied")
    (site.directory / "private").chmod(0o700)


@pytest.mark.parametrize(
    "up", ["../", "%2e%2e/", ".%2E/", "..%2f", "%2e%2e%2F", "..\\", "..%5c", "%252e%252e/",
           "%c0%ae%c0%ae/", "..;/", "/../", "./../"]
)
def test_no_spelling_of_a_dot_segment_leaves_the_directory(site, secret, up):
    response = site.get(f"{up}{up}{secret.parent.name}/secret")
    assert response.status in (400, 404) and response.body != b"secret"


def test_an_absolute_path_or_a_nul_names_nothing(site, secret):
    site.write("a")
    assert site.proxy.fetch("GET", f"/static/{secret}").status == 404
    assert site.get("a%00.png").status == 404


@pytest.mark.parametrize("name", ["a%", "a%4", "a%zz", "a%-1", "a%+1"])
def test_a_broken_escape_is_a_bad_request(site, name):
    assert site.get(name).status == 400


def test_links_are_followed_only_to_what_is_inside(site, secret):
    target = site.write("real/a.bin", b"inside")
    links = {
        "relative.txt": "real/a.bin",
        "absolute": target,
        "folder": "real",
        "out": secret,
        "climbs": os.path.relpath(secret, site.directory),
        "out-folder": secret.parent,
        "index.html": secret,
        "real/a.bin.gz": secret,
        "loop": "loop",
    }
    for name, destination in links.items():
        (site.directory / name).symlink_to(destination)
    for name in ("relative.txt", "absolute", "folder/a.bin"):
        assert site.get(name, {"Accept-Encoding": "gzip"}).body == b"inside"
    assert site.get("relative.txt").get("Content-Type") == "text/plain; charset=utf-8"
    assert site.get("out").status == 404
    assert site.proxy.log(msg="a link that leaves the directory was not followed")
    for name in ("climbs", "out-folder/secret", "out-folder", "", "loop"):
        assert site.get(name).status == 404


def test_dotfiles_are_hidden_but_for_well_known(site):
    for name in (".env", ".git/config", "a/.htpasswd", ".well-known/.key", ".well-known2/a"):
        site.write(name)
        assert site.get(name).status == site.get(name.replace(".", "%2E")).status == 404
    site.write(".well-known/security.txt")
    assert site.get(".well-known/security.txt").status == 200


def test_a_directory_is_never_listed(site):
    site.write("folder/a")
    (site.directory / "odd/index.html").mkdir(parents=True)
    for name in ("", "folder", "folder/", "odd", "odd/"):
        assert site.get(name).status == 404


def test_fifos_and_sockets_are_refused_without_a_wait(site, monkeypatch):
    site.write("a")
    os.mkfifo(site.directory / "fifo")
    os.mkfifo(site.directory / "a.gz")
    monkeypatch.chdir(site.directory)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    assert site.get("fifo").status == site.get("socket").status == 403
    assert site.get("a", {"Accept-Encoding": "gzip"}).body == b"content"


def test_devices_are_refused(site):
    try:
        os.mknod(site.directory / "zero", stat.S_IFCHR | 0o644, os.stat("/dev/zero").st_rdev)
    except PermissionError:
        pytest.skip("making a device needs CAP_MKNOD")
    assert site.get("zero").status == 403


def test_a_redirect_never_names_another_host(start_site):
    site = start_site()
    site.write("example.test/index.html")
    site.write("\\example.test/index.html")
    assert site.get("/example.test").get("Location") == "/example.test/"
    assert site.get("\\example.test").get("Location") == "/%5Cexample.test/"
