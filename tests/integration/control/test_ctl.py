"""outrider ctl."""

import json
import os

import pytest

from support import http1
from support.application import Endpoint
from support.drain import refuses_connections
from support.outrider import run


def table(result):
    return [line.split() for line in result.stdout.splitlines()]


@pytest.fixture
def proxy(start_outrider, blue):
    return start_outrider(upstream=blue, options={"http.max_body_size": 4})


def test_status_shows_the_phase_and_the_listeners(proxy):
    rows = table(proxy.ctl("status"))
    assert ["Phase", "serving"] in rows
    assert ["http", "%s:%d" % proxy.address, "no", "serving", "0", "0"] in rows
    assert proxy.ctl_json("status")["phase"] == "DRAIN_PHASE_SERVING"


def test_get_shows_the_layer_of_each_value(start_outrider, blue):
    file = {"options": {"http": {"max_headers": 10, "head_timeout": "1s", "idle_timeout": "1s"}}}
    flags = {"http.head_timeout": "2s", "http.idle_timeout": "2s"}
    proxy = start_outrider("--listen", "127.0.0.1:0", upstream=blue, config=file, options=flags)
    proxy.ctl("set", "http.idle_timeout=3s")
    rows = table(proxy.ctl("get"))
    assert ["http.stall_timeout", "1m", "default"] in rows
    assert ["http.max_headers", "10", "file"] in rows
    assert ["http.head_timeout", "2s", "flags"] in rows
    assert ["http.idle_timeout", "3s", "control"] in rows
    assert ["upstreams.app.endpoints", blue.url, "flags"] in rows


def test_get_takes_a_name_or_a_group(proxy):
    assert proxy.ctl_json("get", "http.max_body_size")["settings"] == [
        {"name": "http.max_body_size", "value": "4", "layer": "LAYER_FLAGS"}
    ]
    for group in ("http", "drain", "listeners"):
        assert {row[0].split(".")[0] for row in table(proxy.ctl("get", group))[1:]} == {group}


def test_set_overrides_a_flag_until_unset(proxy):
    assert proxy.ctl("set", "http.max_body_size=unset", "buffer.max_size=64Ki").stdout == (
        "- buffer.max_size: 128KiB\n+ buffer.max_size: 64KiB\n"
        "- http.max_body_size: 4\n+ http.max_body_size: unset\n"
        "Config version 2 is in force.\n"
    )
    assert proxy.fetch("POST", body=b"12345").status == 200
    assert len(proxy.ctl_json("unset", "http.max_body_size")["changes"]) == 1
    assert proxy.fetch("POST", body=b"12345").status == 413


def test_apply_shows_a_diff_and_replaces_what_set_did(proxy, blue, green, tmp_path):
    proxy.ctl("set", "log.slow_threshold=2s")
    path = tmp_path / "green.yaml"
    path.write_text(f"upstreams: [{{name: app, endpoints: ['{green.url}']}}]")
    diff = (
        "- log.slow_threshold: 2s\n+ log.slow_threshold: 1s\n"
        f"- upstreams.app.endpoints: {blue.url}\n+ upstreams.app.endpoints: {green.url}\n"
    )
    assert proxy.ctl("apply", "--validate-only", path).stdout.startswith(diff + "Valid, and not")
    assert proxy.fetch().body == b"blue"
    assert proxy.ctl("apply", path).stdout == diff + "Config version 3 is in force.\n"
    assert proxy.fetch().body == b"green"
    assert proxy.ctl("apply", path).stdout == "No value differs.\nConfig version 3 is in force.\n"


def test_what_get_prints_as_json_can_be_applied(proxy):
    config = json.dumps(proxy.ctl_json("get")["config"])
    result = run("ctl", "--control", proxy.control, "apply", "-", input=config)
    assert result.stdout.startswith("No value differs."), result.stderr


def test_an_error_that_only_the_proxy_can_find_still_has_its_line(proxy, tmp_path):
    path = tmp_path / "bad.yaml"
    path.write_text("listeners:\n- name: http\n  routes: [{name: a, upstream: ap}]")
    result = proxy.ctl("apply", path, check=False)
    assert result.returncode == 2
    assert f"{path}:3:32: " in result.stderr and 'did you mean "app"?' in result.stderr


@pytest.mark.parametrize(
    "args, status, text",
    [
        ([], 2, "Usage: outrider ctl"),
        (["stauts"], 2, 'did you mean "status"?'),
        (["set"], 2, "required"),
        (["set", "log.level"], 2, "expected NAME=VALUE"),
        (["set", "buffer.min_size=1MiB"], 2, "above buffer.max_size"),
        (["set", "log.level=debug", "--expected-version", "9"], 1, "at version 1, not 9"),
        (["get", "log.levle"], 2, 'did you mean "log.level"?'),
        (["unset", "log.levle"], 2, 'did you mean "log.level"?'),
        (["apply", "absent.yaml"], 2, "cannot read absent.yaml"),
        (["drain", "--listener", "nowhere"], 1, "nowhere"),
        (["drain", "--listener", ""], 2, "empty"),
        (["drain", "--connection", "0"], 2, "ids start at 1"),
        (["drain", "--listener", "http", "--connection", "1"], 2, "not both"),
        (["drain", "--deadline", "30"], 2, "expected a duration"),
        (["drain", "http"], 2, 'unexpected argument "http"'),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(proxy, args, status, text):
    result = proxy.ctl(*args, check=False)
    assert (result.returncode, result.stdout) == (status, "")
    assert text in result.stderr
    after = proxy.ctl_json("status")
    assert (after["config_version"], after["phase"]) == ("1", "DRAIN_PHASE_SERVING")


def test_each_change_is_logged_with_who_made_it(proxy):
    environment = {**os.environ, "OUTRIDER_CONTROL": proxy.control, "USER": "ana\nlevel=error"}
    assert run("ctl", "set", "http.max_headers=99", env=environment).returncode == 0
    [line] = proxy.log(msg="config changed")
    assert (line["version"], line["source"], line["level"]) == ("2", "control", "info")
    assert line["by"].startswith("127.0.0.1:") and line["user"] == "ana\nlevel=error"
    assert line["changes"] == "http.max_headers: 256 -> 99"


def test_connections_shows_protocol_streams_and_read_size(start_outrider, app):
    proxy = start_outrider(upstream=app, options={"buffer.min_size": "4KiB"})
    client = proxy.connect()
    client.send(http1.request())
    request = app.next_request()
    row = dict(zip(*table(proxy.ctl("connections"))))
    assert row["PEER"] == "%s:%d" % client.socket.getsockname()
    assert (row["PROTOCOL"], row["STREAMS"], row["READ_SIZE"]) == ("h1", "1", "4KiB")
    request.respond()


def test_profile_lists_tasks_that_ran(proxy):
    proxy.fetch()
    header, *rows = table(proxy.ctl("profile"))
    assert header[:3] == ["TASK", "CLASS", "CALLS"]
    assert rows and all(int(row[2]) > 0 for row in rows)


def test_drain_wait_reports_the_end_and_resume_serves_again(proxy):
    assert proxy.ctl("drain", "--wait").stdout.endswith("drained: 0 requests finished, 0 cut\n")
    assert refuses_connections(proxy.address) and proxy.is_running()
    assert proxy.ctl("resume").stdout == "serving\n"
    assert proxy.fetch().body == b"blue"


def test_drain_without_wait_returns_while_the_drain_goes_on(proxy):
    proxy.ctl("set", "drain.min_period=1h")
    assert proxy.ctl("drain").stdout == "lame_duck: 0 connections open, 0 requests in progress\n"
    assert ["Phase", "lame_duck"] in table(proxy.ctl("status"))
    proxy.ctl("resume")


def test_drain_takes_one_connection(proxy):
    leaver, stayer = proxy.connect(), proxy.connect()
    leaver.exchange(), stayer.exchange()
    ids = {entry["peer"]: entry["id"] for entry in proxy.ctl_json("connections")["connections"]}
    proxy.ctl("drain", "--connection", ids["%s:%d" % leaver.socket.getsockname()])
    assert leaver.read_to_end() == b""
    assert stayer.exchange().body == b"blue"


def test_it_says_plainly_when_nothing_listens(cleanup, tmp_path):
    closed = Endpoint()
    cleanup.callback(closed.close)
    for address in ("%s:%d" % closed.address, f"unix:{tmp_path}/absent"):
        result = run("ctl", "--control", address, "status")
        assert result.returncode == 1
        assert result.stderr.startswith(f"outrider: nothing listens on {address};")


def test_it_says_when_the_address_is_not_a_control_api(proxy):
    result = run("ctl", "--control", "%s:%d" % proxy.admin, "status")
    assert result.returncode == 1 and "is that the proxy's control address" in result.stderr


def test_it_ignores_the_applications_http_proxy(proxy, app):
    environment = {**os.environ, "http_proxy": app.url, "no_proxy": "", "no_grpc_proxy": ""}
    assert run("ctl", "--control", proxy.control, "status", env=environment).returncode == 0
