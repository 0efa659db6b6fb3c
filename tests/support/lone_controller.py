"""A controller for the tests outside tests/integration/fleet. Import the fixture to use it."""

import pytest

from support.fleet import Controller


@pytest.fixture
def lone_controller(cleanup, tmp_path_factory):
    """Its `enrolment` is the flags of a sidecar that the policies of `support.fleet` select."""
    directory = tmp_path_factory.mktemp("controller")
    args = ["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--state", directory / "state"]
    controller = Controller(["controller", *args], directory)
    cleanup.callback(controller.stop)
    controller.wait_until_started()
    controller.enrolment = ["--controller", controller.address, "--label", "app=web"]
    return controller
