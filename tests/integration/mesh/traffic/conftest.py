import pytest

from support.street import open_street


@pytest.fixture(scope="module")
def whole_street(authority_cluster, tmp_path_factory):
    with open_street(authority_cluster, tmp_path_factory.mktemp("street")) as street:
        street.caller, *street.servers = street.add_pods(4, "--workers=2")
        [street.stranger] = street.add_pods(1, meshed=False)
        yield street


@pytest.fixture
def street(whole_street):
    """Has a meshed `caller`, three meshed `servers`, and an unmeshed `stranger`."""
    starts = {process: len(process.stderr()) for process in whole_street.processes}
    yield whole_street
    for process in whole_street.processes:
        print(process.stderr()[starts.get(process, 0):])  # pytest shows it if the test failed.
