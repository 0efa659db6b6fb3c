"""A peer that keeps its connection and stops answering."""

import signal

from support.waiting import wait_until


def test_a_silent_controller_and_a_silent_sidecar_are_noticed_and_a_quiet_one_is_kept(
    start_controller, start_sidecar, cleanup, tmp_path
):
    frozen_controller = start_controller(state=tmp_path / "other")
    orphan = start_sidecar(frozen_controller)
    frozen_controller.wait_for_sidecars(1)
    controller = start_controller()
    frozen, quiet = start_sidecar(controller), start_sidecar(controller)
    controller.wait_for_sidecars(2)
    for process in (frozen_controller, frozen):
        process.signal(signal.SIGSTOP)
        cleanup.callback(process.signal, signal.SIGCONT)
    wait_until(lambda: orphan.log(level="warning"), "the sidecar to notice")
    controller.wait_for_metric("outrider_controller_sidecars", 1)
    assert orphan.fetch().status == 200
    assert not quiet.log(level="warning")
    frozen_controller.signal(signal.SIGCONT)
    wait_until(lambda: len(orphan.log(msg="subscribed")) == 2, "the sidecar to come back")
