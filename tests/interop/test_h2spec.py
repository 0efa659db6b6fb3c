"""h2spec (github.com/summerwind/h2spec), which checks a server against RFC 7540 and 7541."""

import re
import shutil
import subprocess

import pytest

from support.certificates import Authority

pytestmark = pytest.mark.skipif(not shutil.which("h2spec"), reason="h2spec is not on PATH")

# On the clear port it is the preface that makes a connection HTTP/2 (RFC 9113 §3.3). Other bytes
# are a bad HTTP/1 request, and get 400 and a close; §3.4 lets the GOAWAY be left out for such a
# peer. h2spec tries to read the 400 as a frame.
EXPLAINED = {"http": ["Sends invalid connection preface"], "https": []}


@pytest.mark.parametrize("listener", ["http", "https"])
def test_every_case_that_applies_passes(start_outrider, start_application, tmp_path, listener):
    def serve(request):
        request.read_body()
        request.respond(body=None if request.method == "HEAD" else b"five bytes or more")

    flags = ["--listen-tls", "127.0.0.1:0", *Authority(tmp_path).issue().flags]
    host, port = start_outrider(*flags, upstream=start_application(serve)).listener(listener)
    command = ["h2spec", "--strict", "--host", host, "--port", str(port), "--timeout", "5"]
    tls = ["--tls", "--insecure"] if listener == "https" else []
    result = subprocess.run(command + tls, capture_output=True, text=True)
    report = result.stdout.partition("Failures:")[2]
    assert re.findall(r"× \d+: (.*)", report) == EXPLAINED[listener], report
    assert re.search(r"\d{3} passed, 0 skipped", result.stdout), result.stdout
