"""Headless Chromium."""

import base64
import hashlib
import os
import signal
import subprocess

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat


def open_page(cleanup, directory, identity, url):
    """Opens `url` until the test ends, trusting this certificate and reaching only 127.0.0.1."""
    key = identity.x509.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    pin = base64.b64encode(hashlib.sha256(key).digest()).decode()
    command = [
        "chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
        "--disable-background-networking", "--disable-component-update", "--disable-sync",
        "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--user-data-dir={directory / 'profile'}", f"--ignore-certificate-errors-spki-list={pin}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),  # As root it will not start otherwise.
    ]
    browser = cleanup.enter_context(subprocess.Popen([*command, url], start_new_session=True))
    cleanup.callback(os.killpg, browser.pid, signal.SIGKILL)
