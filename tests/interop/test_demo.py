"""`outrider demo`, and every command that it suggests."""

import subprocess

from support.outrider import Outrider
from support.waiting import wait_until


def test_every_suggested_command_works(tmp_path, cleanup):
    demo = Outrider(["demo"], tmp_path)
    cleanup.callback(demo.stop)
    wait_until(lambda: "Ctrl-C" in demo.stdout(), "the suggestions")
    lines = [line.strip() for line in demo.stdout().splitlines() if line.startswith("  ")]
    script = "\n".join(["set -euo pipefail", *lines])

    result = subprocess.run(["bash", "-c", script], capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    for expected in (
        "CDN-Loop: outrider",
        "data: event 5",
        f"Received {256 << 20} bytes.",
        'outrider_read_buffer_resizes_total{direction="grow"}',
        "drained",
    ):
        assert expected in result.stdout
    after = demo.fetch()
    assert after.status == 200
    assert b"X-Forwarded-For" not in after.body
