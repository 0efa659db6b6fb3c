"""Waiting on conditions."""

import time

# Seconds for anything that must happen. Only a failing test waits this long, so it has room for a
# sanitizer build on a busy machine.
PATIENCE = 20.0


def wait_until(condition, what="the condition", timeout=PATIENCE):
    """Returns the first true value of `condition()`, or fails after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value
