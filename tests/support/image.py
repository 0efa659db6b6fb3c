"""The container image of the binary under test. Import the fixtures into a conftest.py."""

import subprocess

import pytest

from support import outrider
from support.manifests import IMAGE


@pytest.fixture(scope="session")
def release_binary():
    if outrider.is_sanitized():
        pytest.skip("images and packages hold the binary without sanitizers")
    return outrider.BINARY


@pytest.fixture(scope="session")
def image_archive(release_binary, tmp_path_factory):
    path = tmp_path_factory.mktemp("image") / "image.tar"
    command = ["env", f"OUTRIDER_BINARY={release_binary}", outrider.ROOT / "tools/image"]
    subprocess.run([*command, IMAGE, path], check=True, stdout=subprocess.DEVNULL)
    return path
