"""What a proxy shows of the limits that were hit."""

HITS = "outrider_limit_hits_total"


def hits(proxy):
    """The count of each limit that has been hit."""
    return {labels["limit"]: count for labels, count in proxy.metrics().series(HITS) if count}
