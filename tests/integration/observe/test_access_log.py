"""The JSON access log."""

import datetime
import json
import os
import subprocess
import time

import pytest

from support.http1 import CHUNKED, LAST_CHUNK, chunk, request, response
from support.outrider import run
from support.waiting import wait_until


def parse(text):
    return [json.loads(line) for line in text.split("\n")[:-1]]


def wait_for_entries(read, count):
    wait_until(lambda: len(parse(read())) >= count, f"{count} lines of access log")
    return parse(read())


def entries_at_exit(proxy):
    proxy.stop()
    return parse(proxy.stdout())


def serve(client, app, target="/", status=200, delay=0):
    client.send(request("GET", target))
    incoming = app.next_request()
    time.sleep(delay)
    incoming.respond(status)
    assert client.read_response().status == status


@pytest.fixture
def proxy(start_outrider, app):
    return start_outrider("--access-log", "-", upstream=app)


class TestEntry:
    def test_it_describes_the_request(self, proxy, client, app):
        began = datetime.datetime.now(datetime.timezone.utc)
        client.send(request("POST", "/orders?id=7", body=b"question"))
        incoming = app.next_request()
        time.sleep(0.1)
        incoming.respond(201, body=b"answer")
        (entry,) = wait_for_entries(proxy.stdout, 1)
        elapsed = datetime.datetime.now(datetime.timezone.utc) - began
        assert 99 <= entry.pop("duration_ms") <= elapsed.total_seconds() * 1000
        assert abs(datetime.datetime.fromisoformat(entry.pop("time")) - began) <= elapsed
        assert entry == {
            "listener": "http",
            "route": "default",
            "upstream": "app",
            "endpoint": "%s:%d" % app.address,
            "peer": "%s:%d" % client.socket.getsockname(),
            "protocol": "h1",
            "method": "POST",
            "authority": "example.test",
            "target": "/orders?id=REDACTED",
            "status": 201,
            "request_bytes": 8,
            "response_bytes": 6,
            "request_id": incoming.get("X-Request-Id"),
        }

    def test_a_querys_values_are_hidden_unless_asked_for(self, proxy, client, app):
        shown = {
            "/a=b?access_token=SECRET&empty=&flag&sig=a=b": (
                "/a=b?access_token=REDACTED&empty=&flag&sig=REDACTED"
            ),
            "/#id_token=SECRET": "/#id_token=REDACTED",
            "/a=b": "/a=b",
        }
        for target in shown:
            serve(client, app, target)
        wait_for_entries(proxy.stdout, 3)
        proxy.ctl("set", "log.query_values=true")
        serve(client, app, "/?id=7")
        targets = [entry["target"] for entry in wait_for_entries(proxy.stdout, 4)]
        assert targets == [*shown.values(), "/?id=7"]

    def test_byte_counts_leave_out_the_chunks_framing(self, proxy, client, app):
        client.send(request("POST", fields=CHUNKED) + chunk(b"ab") + chunk(b"c") + LAST_CHUNK)
        answer = response(fields=CHUNKED, body=None) + chunk(b"defg") + LAST_CHUNK
        app.next_request().connection.send(answer)
        (entry,) = wait_for_entries(proxy.stdout, 1)
        assert (entry["request_bytes"], entry["response_bytes"]) == (3, 4)

    def test_clients_text_stays_text(self, proxy, client, app):
        target, request_id = '/","status":0,"x":"\\', 'tab\t"quote" \\ \xff'
        client.send(request("GET", target, {"X-Request-Id": request_id}))
        app.next_request().respond()
        (entry,) = wait_for_entries(proxy.stdout, 1)
        assert (entry["target"], entry["request_id"], entry["status"]) == (target, request_id, 200)

    def test_proxys_own_replies_name_their_error(self, proxy, client, app):
        app.close()
        client.exchange()
        client.send(b"nonsense\r\n\r\n")
        entries = wait_for_entries(proxy.stdout, 2)
        assert [entry["status"] for entry in entries] == [502, 400]
        assert "connection_refused" in entries[0]["error"]
        assert "http_request_error" in entries[1]["error"]

    def test_truncated_response_is_an_error_despite_its_status(self, proxy, client, app):
        client.send(request())
        incoming = app.next_request()
        incoming.respond(fields=CHUNKED, body=None)
        client.read_head()
        incoming.connection.close()
        (entry,) = wait_for_entries(proxy.stdout, 1)
        assert entry["status"] == 200 and entry["error"]

    def test_request_whose_client_left_is_an_error(self, proxy, client, app):
        client.send(request("GET", "/left"))
        app.next_request()
        client.reset()
        (entry,) = wait_for_entries(proxy.stdout, 1)
        assert entry["target"] == "/left" and entry["error"]


class TestSelection:
    @pytest.mark.parametrize(
        "mode, targets",
        [
            (None, []),
            ("all", ["/quick", "/slow", "/broken"]),
            ("errors", ["/broken"]),
            ("slow", ["/slow", "/broken"]),
        ],
    )
    def test_mode_decides_what_goes_to_standard_output(self, start_outrider, app, mode, targets):
        options = {"log.access": mode, "log.slow_threshold": "400ms"} if mode else {}
        proxy = start_outrider(upstream=app, options=options)
        client = proxy.connect()
        serve(client, app, "/quick")
        serve(client, app, "/slow", delay=0.45 if mode == "slow" else 0)
        serve(client, app, "/broken", status=500)
        assert [entry["target"] for entry in entries_at_exit(proxy)] == targets

    def test_mode_can_change_under_an_open_connection(self, proxy, client, app):
        for mode in ("off", "all"):
            proxy.ctl("set", f"log.access={mode}")
            serve(client, app, f"/{mode}")
        assert [entry["target"] for entry in entries_at_exit(proxy)] == ["/all"]


class TestDestination:
    def test_file_is_appended_to(self, start_outrider, app, tmp_path):
        path = tmp_path / "access.log"
        path.write_text('{"target": "/earlier"}\n')
        proxy = start_outrider("--access-log", path, upstream=app)
        serve(proxy.connect(), app, "/later")
        entries = wait_for_entries(path.read_text, 2)
        assert [entry["target"] for entry in entries] == ["/earlier", "/later"]
        assert proxy.stdout() == ""

    def test_file_that_cannot_be_opened_stops_the_start(self, app, tmp_path):
        path = tmp_path / "missing" / "access.log"
        addresses = [f"--{flag}=127.0.0.1:0" for flag in ("listen", "admin", "control")]
        result = run("run", *addresses, "--upstream", app.url, "--access-log", path)
        assert result.returncode in (1, 2) and str(path) in result.stderr

    @pytest.mark.threaded
    def test_lines_of_several_workers_are_whole_and_all_there(
        self, start_outrider, start_application
    ):
        proxy = start_outrider("--access-log", "-", upstream=start_application(), workers=3)
        load = ["h2load", "--h1", "--clients=9", "--requests=900", proxy.url]
        subprocess.run(load, capture_output=True, check=True)
        assert len({entry["request_id"] for entry in entries_at_exit(proxy)}) == 900

    def test_full_disk_loses_lines_and_no_request(self, start_outrider, app):
        proxy = start_outrider("--access-log", "/dev/full", upstream=app)
        for _ in range(3):
            serve(proxy.connect(), app)
        proxy.wait_for_metric("outrider_access_log_dropped_total", 3)


class TestReaderThatStops:
    LONG_TARGET = "/" + "t" * 30_000

    @pytest.fixture
    def pipe(self, tmp_path, cleanup):
        os.mkfifo(tmp_path / "pipe")
        descriptor = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
        return cleanup.enter_context(open(descriptor, "rb", buffering=0))

    @pytest.fixture
    def proxy(self, start_outrider, start_application, pipe, tmp_path):
        return start_outrider("--access-log", tmp_path / "pipe", upstream=start_application())

    def request_until_a_line_is_dropped(self, proxy):
        client = proxy.connect()
        for batches in range(1, 100):
            for _ in range(50):
                assert client.exchange("GET", self.LONG_TARGET).status == 200
            if proxy.metric("outrider_access_log_dropped_total"):
                client.close()
                return batches * 50
        pytest.fail("150 MB of log wait in memory")

    def test_requests_go_on_and_each_line_is_written_or_counted(self, proxy, pipe):
        requests = self.request_until_a_line_is_dropped(proxy)
        written = bytearray()

        def all_accounted_for():
            while data := pipe.read(1 << 20):
                written.extend(data)
            dropped = proxy.metric("outrider_access_log_dropped_total")
            return written.count(b"\n") + dropped == requests

        wait_until(all_accounted_for, "lines and drops to add up")
        assert {entry["status"] for entry in parse(written.decode())} == {200}

    def test_process_can_still_exit(self, proxy):
        self.request_until_a_line_is_dropped(proxy)
        proxy.signal()
        assert proxy.wait() == 0

    def test_reader_that_goes_away_does_not_kill_the_proxy(self, proxy, pipe):
        pipe.close()
        assert proxy.fetch().status == 200
        proxy.wait_for_metric("outrider_access_log_dropped_total", 1)
