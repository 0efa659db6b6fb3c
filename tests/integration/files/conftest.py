"""One proxy for most tests, each of which has a directory of its own under it."""

import dataclasses
import os
import pathlib
import tempfile

import pytest

from support import http1, http2
from support.certificates import Authority
from support.outrider import Outrider

ANY_PORT = "127.0.0.1:0"

# Root reads any file, unless it gives that up.
_OBEYING_PERMISSIONS = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]


@dataclasses.dataclass
class Site:
    """`directory` is served under `prefix`."""

    proxy: Outrider
    ca: Authority
    directory: pathlib.Path
    prefix: str
    cleanup: object = None

    def write(self, name, content=b"content", mtime=None):
        """Puts a file in place by renaming, as a deployment should."""
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        staged = self.directory / ".staged"
        staged.write_bytes(content)
        if mtime is not None:
            os.utime(staged, (mtime, mtime))
        return staged.rename(path)

    def get(self, name, fields=(), method="GET"):
        with http1.dial(self.proxy.address) as connection:
            connection.send(http1.request(method, f"{self.prefix}/{name}", fields))
            return connection.read_head() if method == "HEAD" else connection.read_response()

    def dial(self, protocol, **kwargs):
        """A client in `h1`, `h1-tls`, `h2` or `h2-tls`."""
        secure = protocol.endswith("-tls")
        address = self.proxy.listener("https" if secure else "http")
        if protocol.startswith("h2"):
            context = self.ca.client_context(alpn=["h2"]) if secure else None
            return self.cleanup.enter_context(http2.dial(address, context, **kwargs))
        client = http1.dial(address)
        if secure:
            wrap = self.ca.client_context().wrap_socket
            client = http1.Connection(wrap(client.socket, server_hostname="localhost"))
        return self.cleanup.enter_context(client)


@pytest.fixture(scope="module")
def whole_site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("static")
    ca = Authority(tmp_path_factory.mktemp("ca"))
    args = ["run", "--files", f"/static={directory}", "--workers", 1, *ca.issue().flags]
    for flag in ("--listen", "--listen-tls", "--admin", "--control"):
        args += [flag, ANY_PORT]
    launcher = _OBEYING_PERMISSIONS if os.geteuid() == 0 else ()
    proxy = Outrider(args, tmp_path_factory.mktemp("outrider"), launcher)
    try:
        proxy.wait_until_started()
        yield Site(proxy, ca, directory, "/static")
    finally:
        proxy.stop()


@pytest.fixture
def site(whole_site, cleanup):
    directory = pathlib.Path(tempfile.mkdtemp(dir=whole_site.directory))
    prefix = f"{whole_site.prefix}/{directory.name}"
    return dataclasses.replace(whole_site, directory=directory, prefix=prefix, cleanup=cleanup)


@pytest.fixture
def start_site(start_outrider, cleanup, tmp_path):
    """A Site with a proxy of its own, in clear. `files` are the route's other settings."""

    def start(directory=tmp_path, prefix="", files=None, **kwargs):
        files = {"directory": str(directory), **(files or {})}
        route = {"name": "files", "path_prefix": prefix or "/", "files": files}
        listener = {"name": "http", "address": ANY_PORT, "routes": [route]}
        proxy = start_outrider(config={"version": 1, "listeners": [listener]}, **kwargs)
        return Site(proxy, None, directory, prefix, cleanup)

    return start
