"""Controllers, and sidecars that subscribe to them."""

import contextlib

import pytest

from support.cluster import api_cluster  # noqa: F401
from support.fleet import Controller, Load


@pytest.fixture
def start_controller(cleanup, tmp_path, tmp_path_factory):
    """Starts one on free ports. Without `--kubernetes` or `state`, a test's share one directory."""

    def start(*flags, listen="127.0.0.1:0", state=tmp_path / "state", **kwargs):
        store = [] if "--kubernetes" in flags else ["--state", state]
        args = ["controller", "--listen", listen, "--admin", "127.0.0.1:0", *store, *flags]
        controller = Controller(args, tmp_path_factory.mktemp("controller"), **kwargs)
        cleanup.callback(lambda: print(controller.stderr()))
        cleanup.callback(controller.stop)
        controller.wait_until_started()
        return controller

    return start


@pytest.fixture
def controller(start_controller):
    return start_controller()


@pytest.fixture
def start_sidecar(start_outrider, start_application):
    """Starts one with the label `app`, before an application that reads a request and says ok."""
    applications = []

    def answer(request):
        request.read_body()
        request.respond()

    def start(controller, *flags, app="web", **kwargs):
        if not applications:
            applications.append(start_application(answer))
        address = getattr(controller, "address", controller)
        flags = ["--controller", address, "--label", f"app={app}", *flags]
        return start_outrider(*flags, **{"upstream": applications[0], **kwargs})

    return start


@pytest.fixture
def start_fleet(start_sidecar):
    """Starts so many, called web-0 and so on, and waits until the controller lists them."""

    def start(controller, count):
        sidecars = [start_sidecar(controller, "--name", f"web-{i}") for i in range(count)]
        controller.wait_for_sidecars(count)
        return sidecars

    return start


@pytest.fixture
def start_load(cleanup):
    return lambda sidecars: cleanup.enter_context(contextlib.closing(Load(sidecars)))
