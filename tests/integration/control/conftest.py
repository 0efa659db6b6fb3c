"""A client generated from the protos, and applications that say who they are."""

import importlib
import shutil
import subprocess
import sys
import types

import grpc
import pytest

from support.outrider import ROOT


@pytest.fixture(scope="session")
def pb(tmp_path_factory):
    """Every message and enum value of the schema, and ControlServiceStub."""
    directory = tmp_path_factory.mktemp("generated")
    subprocess.run(
        [
            "protoc",
            f"-I{ROOT}",
            f"--python_out={directory}",
            f"--grpc_out={directory}",
            f"--plugin=protoc-gen-grpc={shutil.which('grpc_python_plugin')}",
            *ROOT.glob("api/*.proto"),
        ],
        check=True,
    )
    sys.path.insert(0, str(directory))
    names = {}
    for module in ("options_pb2", "config_pb2", "control_pb2", "control_pb2_grpc"):
        names.update(vars(importlib.import_module(f"api.{module}")))
    sys.path.remove(str(directory))
    return types.SimpleNamespace(**names)


@pytest.fixture
def open_channel(cleanup):
    """Opens a gRPC channel to a proxy's control API."""
    options = [("grpc.enable_http_proxy", 0)]
    return lambda proxy: cleanup.enter_context(grpc.insecure_channel(proxy.control, options))


@pytest.fixture
def control(pb, proxy, open_channel):
    """The ControlService of `proxy`."""
    return pb.ControlServiceStub(open_channel(proxy))


@pytest.fixture
def blue(start_application):
    return start_application(lambda request: request.respond(body=b"blue"))


@pytest.fixture
def green(start_application):
    return start_application(lambda request: request.respond(body=b"green"))
