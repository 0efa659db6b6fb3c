"""A controller whose API server asks it to wait."""

import collections
import http.server
import threading
import time

import pytest

from support.waiting import wait_until


@pytest.mark.parametrize("status", [429, 503])
def test_no_kind_of_request_is_repeated_before_retry_after(
    start_controller, cleanup, ca, tmp_path, status
):
    times = collections.defaultdict(list)

    class Busy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            times[self.path].append(time.monotonic())
            self.send_response(status)
            self.send_header("Retry-After", "1")
            self.send_header("Content-Length", "0")
            self.end_headers()

    server = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Busy))
    context = ca.issue("127.0.0.1").server_context()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    cleanup.callback(server.shutdown)
    (tmp_path / "token").write_text("token")
    start_controller(
        *["--kubernetes", f"https://127.0.0.1:{server.server_port}", "--lease-duration", "2s"],
        *["--kubernetes-ca", ca.certificate, "--kubernetes-token", tmp_path / "token"],
    )
    # The policies and the Lease.
    wait_until(lambda: [len(each) > 1 for each in list(times.values())] == [True] * 2, "repeats")
    assert all(second - first >= 1 for first, second, *_ in times.values())
