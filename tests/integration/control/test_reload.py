"""The config file, as it changes under a running proxy."""

import shutil
import signal

import pytest

from support.waiting import wait_until


def config_for(application):
    return f"""\
version: 1
listeners:
- name: http
  address: 127.0.0.1:0
  routes: [{{name: all, upstream: app}}]
upstreams: [{{name: app, endpoints: ["{application.url}"]}}]
"""


@pytest.fixture
def path(tmp_path, blue):
    path = tmp_path / "outrider.yaml"
    path.write_text(config_for(blue))
    return path


@pytest.fixture
def proxy(start_outrider, path):
    return start_outrider(config=path)


def wait_for_version(proxy, version):
    wait_until(lambda: proxy.log(msg="config changed", version=str(version)), "the reload")


@pytest.mark.threaded
def test_an_edit_reaches_an_open_connection(proxy, client, path, green):
    assert client.exchange().body == b"blue"
    path.write_text(config_for(green))
    wait_for_version(proxy, 2)
    assert client.exchange().body == b"green"
    assert proxy.log(msg="config changed", source="file", by=str(path))


def test_sighup_reads_the_file_even_if_it_is_the_same(proxy, path, green):
    proxy.signal(signal.SIGHUP)
    wait_until(lambda: proxy.log(msg="config unchanged", version="1"), "the reload")
    path.write_text(config_for(green))
    proxy.signal(signal.SIGHUP)
    wait_for_version(proxy, 2)
    assert proxy.fetch().body == b"green"


def test_sighup_without_a_file_does_no_harm(start_outrider, blue):
    proxy = start_outrider(upstream=blue)
    proxy.signal(signal.SIGHUP)
    wait_until(lambda: "no config file" in proxy.stderr(), "the warning")
    assert proxy.fetch().body == b"blue"


def test_a_config_maps_swapped_link_is_followed(start_outrider, tmp_path, blue, green):
    def publish(name, application):
        (tmp_path / name).mkdir()
        (tmp_path / name / "outrider.yaml").write_text(config_for(application))
        (tmp_path / "..data_tmp").symlink_to(name)
        (tmp_path / "..data_tmp").rename(tmp_path / "..data")

    publish("..1", blue)
    (tmp_path / "outrider.yaml").symlink_to("..data/outrider.yaml")
    proxy = start_outrider(config=tmp_path / "outrider.yaml")
    for version, application, body in [(2, green, b"green"), (3, blue, b"blue")]:
        publish(f"..{version}", application)
        shutil.rmtree(tmp_path / f"..{version - 1}")
        wait_for_version(proxy, version)
        assert proxy.fetch().body == body


@pytest.mark.parametrize(
    "old, new, error",
    [
        ("routes", "rotues", ':5:3: unknown key "rotues"'),
        ("upstream: app", "upstream: gone", ":5:34: listeners.http.routes.all.upstream"),
        ("127.0.0.1:0", "{taken}", "Address already in use"),
    ],
)
def test_a_bad_file_is_reported_and_the_old_one_serves(proxy, path, green, old, new, error):
    path.write_text(config_for(green).replace(old, new.format(taken="%s:%d" % green.address)))
    proxy.signal(signal.SIGHUP)
    [line, *_] = wait_until(lambda: proxy.log(msg="config refused"), "the refusal")
    assert error in line["error"] and error in proxy.ctl("status").stdout
    assert proxy.fetch().body == b"blue"

    path.write_text(config_for(green))
    proxy.signal(signal.SIGHUP)
    wait_until(lambda: not proxy.ctl_json("status")["config_file_error"], "the error to clear")
    assert proxy.fetch().body == b"green"


def test_the_control_layer_outlasts_a_reload(proxy, path, blue):
    proxy.ctl("set", "http.max_headers=20")
    path.write_text(config_for(blue) + "options: {http: {max_headers: 10}}")
    proxy.signal(signal.SIGHUP)
    wait_for_version(proxy, 3)
    assert proxy.ctl("unset", "http").stdout.startswith(
        "- http.max_headers: 20\n+ http.max_headers: 10\n"
    )
