"""The image and the Debian package."""

import json
import os
import re
import shutil
import ssl
import subprocess
import tarfile
import urllib.request

import pytest

from support import outrider
from support.manifests import IMAGE

BUNDLE = "etc/ssl/certs/ca-certificates.crt"


def output(*command, **kwargs):
    return subprocess.check_output(command, text=True, **kwargs)


def read_image(archive):
    """The image's config, and the names of its files."""
    with tarfile.open(archive) as tar:
        def blob(descriptor):
            return tar.extractfile("blobs/" + descriptor["digest"].replace(":", "/"))

        manifest = json.load(blob(json.load(tar.extractfile("index.json"))["manifests"][0]))
        layers = [tarfile.open(fileobj=blob(layer)) for layer in manifest["layers"]]
        names = {os.path.normpath(f.name) for layer in layers for f in layer if not f.isdir()}
        return json.load(blob(manifest["config"]))["config"], names


def test_the_image_is_small_and_holds_only_the_binary_its_libraries_and_the_cas(image_archive):
    config, names = read_image(image_archive)
    assert image_archive.stat().st_size < 30_000_000
    assert {name for name in names if ".so" not in name} == {"usr/bin/outrider", BUNDLE}
    assert config["User"] == "65532:65532"
    assert f"SSL_CERT_FILE=/{BUNDLE}" in config["Env"]


def test_the_images_cas_are_the_public_ones(release_binary, tmp_path):
    output(outrider.ROOT / "tools/image_root", release_binary, tmp_path)
    trusted = ssl.create_default_context(cafile=tmp_path / BUNDLE).cert_store_stats()["x509"]
    assert trusted == len(os.listdir("/usr/share/ca-certificates/mozilla")) > 0


def test_the_containerfile_makes_the_same_image(release_binary, image_archive, tmp_path):
    """Its first stage would pull Debian and compile, so a folder takes that stage's place."""
    if os.geteuid() != 0 or not shutil.which("buildah"):
        pytest.skip("needs root and buildah")
    output(outrider.ROOT / "tools/image_root", release_binary, tmp_path / "build/image")
    (tmp_path / "context").mkdir()
    buildah = ["buildah", "--storage-driver=vfs", f"--root={tmp_path}/storage",
               f"--runroot={tmp_path}/run"]
    output(*buildah, "build", "--isolation=chroot", "--pull-never", f"--tag={IMAGE}",
           f"--build-context=build={tmp_path}/build", f"--file={outrider.ROOT}/Containerfile",
           tmp_path / "context")
    output(*buildah, "push", "--disable-compression", IMAGE, f"oci-archive:{tmp_path}/built.tar")
    config, names = read_image(tmp_path / "built.tar")
    expected_config, expected_names = read_image(image_archive)
    assert names == expected_names and expected_config.items() <= config.items()


def test_the_debian_package_runs_the_demo_outside_the_checkout(release_binary, tmp_path):
    package = output("env", f"OUTRIDER_BINARY={release_binary}", outrider.ROOT / "tools/deb",
                     tmp_path).strip()
    assert "libssl3" in output("dpkg-deb", "--field", package, "Depends")
    output("dpkg-deb", "--extract", package, tmp_path / "root")
    with subprocess.Popen([tmp_path / "root/usr/bin/outrider", "demo"], cwd=tmp_path, env={},
                          stdout=subprocess.PIPE, text=True) as demo:
        try:
            urls = (re.search(r"curl .*?(http://127\.0\.0\.1:\d+/)", line) for line in demo.stdout)
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(next(filter(None, urls))[1]) as response:
                assert response.status == 200
        finally:
            demo.terminate()
            demo.communicate()
    assert demo.returncode == 0
