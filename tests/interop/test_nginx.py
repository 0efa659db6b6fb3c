"""nginx as the application."""

import gzip
import subprocess

import pytest

from support.waiting import wait_until

TEXT = "compress me " * 100


@pytest.fixture
def proxy(start_outrider, cleanup, tmp_path):
    socket = tmp_path / "nginx.sock"
    temporary = "".join(
        f"{kind}_temp_path {tmp_path}/{kind};"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (tmp_path / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {tmp_path}/pid; events {{}}
        http {{
          access_log off; {temporary}
          server {{ listen unix:{socket}; gzip on; default_type text/html; return 200 "{TEXT}"; }}
        }}""")
    nginx = subprocess.Popen(["/usr/sbin/nginx", "-e", "stderr", "-c", tmp_path / "nginx.conf"])
    cleanup.callback(nginx.wait)
    cleanup.callback(nginx.terminate)
    wait_until(socket.exists, "nginx to listen")
    return start_outrider(upstream=f"unix:{socket}")


def test_it_compresses_as_it_does_for_a_direct_client(proxy):
    answer = proxy.fetch(fields={"Accept-Encoding": "gzip"})
    assert answer.get("Content-Encoding") == "gzip"
    assert gzip.decompress(answer.body).decode() == TEXT
