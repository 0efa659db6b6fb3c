"""Prometheus' own linter reads `/metrics`."""

import subprocess


def test_metrics_are_clean_before_and_after_traffic(start_outrider, start_application):
    proxy = start_outrider("--access-log", "-", upstream=start_application(), workers=2)
    scrapes = [proxy.metrics()]
    assert proxy.fetch("POST", body=bytes(1_000_000)).status == 200
    assert proxy.fetch(fields={"X-Pad": "p" * 70_000}).status == 431
    proxy.wait_for_metric("outrider_requests_total", 2)
    scrapes.append(proxy.metrics())
    for scrape in scrapes:
        result = subprocess.run(
            ["promtool", "check", "metrics"], input=scrape.text, capture_output=True, text=True
        )
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
