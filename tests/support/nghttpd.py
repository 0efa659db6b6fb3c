"""nghttp2's server, as an application."""

import contextlib
import subprocess

import psutil

from support.waiting import wait_until


@contextlib.contextmanager
def nghttpd(directory, *flags, identity=None):
    """Serves `directory` until the block ends, and gives its URL."""
    tls = [identity.key, identity.certificate] if identity else ["--no-tls"]
    command = ["nghttpd", "-a", "127.0.0.1", "-d", directory, *flags, "0", *tls]
    with subprocess.Popen(command) as process:
        try:
            sockets = psutil.Process(process.pid).connections
            (listener,) = wait_until(
                lambda: [each for each in sockets() if each.status == psutil.CONN_LISTEN], "nghttpd"
            )
            yield f"{'https' if identity else 'h2c'}://127.0.0.1:{listener.laddr.port}"
        finally:
            process.kill()
