"""Headless Chromium, over HTTP/2 and TLS, to an HTTP/1 application."""

import base64
import hashlib
import json
import os
import pathlib
import queue
import signal
import subprocess
import threading

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from support.application import echo
from support.certificates import Authority
from support.http1 import CHUNKED, chunk
from support.waiting import PATIENCE

PAGE = pathlib.Path(__file__).parent / "applications/browser_page.html"


def chromium_command(profile, identity):
    """A browser that trusts this certificate, and can reach nothing but 127.0.0.1."""
    key = identity.x509.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    pin = base64.b64encode(hashlib.sha256(key).digest()).decode()
    return [
        "chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
        "--disable-background-networking", "--disable-component-update", "--disable-sync",
        "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--user-data-dir={profile}", f"--ignore-certificate-errors-spki-list={pin}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),  # As root it will not start otherwise.
    ]


def test_page_loads_uploads_streams_and_cancels(
    start_outrider, start_application, cleanup, tmp_path
):
    reports = queue.SimpleQueue()
    cancelled = threading.Event()

    def serve(request):
        if request.target == "/":
            request.respond(103, {"Link": "</style.css>; rel=preload; as=style"}, None)
            request.respond(200, {"Content-Type": "text/html"}, PAGE.read_bytes())
        elif request.target == "/events":
            request.respond(200, {"Content-Type": "text/event-stream", **CHUNKED}, None)
            request.connection.send(chunk(b"data: first\n\n"))
            request.connection.ends_with()
            cancelled.set()
        elif request.target == "/report":
            reports.put((json.loads(request.read_body()), request.values("Cookie")))
            request.respond()
        else:
            echo(request)

    leaf = Authority(tmp_path).issue()
    flags = ["--listen-tls", "127.0.0.1:0", *leaf.flags]
    proxy = start_outrider(*flags, upstream=start_application(serve))
    url = "https://%s:%d/" % proxy.listener("https")
    command = [*chromium_command(tmp_path / "profile", leaf), url]
    browser = cleanup.enter_context(subprocess.Popen(command, start_new_session=True))
    cleanup.callback(os.killpg, browser.pid, signal.SIGKILL)
    report, cookies = reports.get(timeout=3 * PATIENCE)
    assert report == {
        "concurrent": True,
        "large": True,
        "streamed": "streamed",
        "event": "first",
        "protocols": ["h2"],
    }
    assert cookies == ["a=1; b=2"]
    assert cancelled.wait(PATIENCE)
