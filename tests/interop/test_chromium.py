"""Headless Chromium, over HTTP/2 and TLS, to an HTTP/1 application."""

import json
import pathlib
import queue
import threading

from support import browser
from support.application import echo
from support.certificates import Authority
from support.http1 import CHUNKED, chunk
from support.waiting import PATIENCE

PAGE = pathlib.Path(__file__).parent / "applications/browser_page.html"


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
    browser.open_page(cleanup, tmp_path, leaf, url)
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
