"""A head's fields, in any version of HTTP."""

import re


def as_pairs(fields):
    """A new list of (name, value), from a dict or from pairs."""
    return list(fields.items() if isinstance(fields, dict) else fields)


class HasFields:
    """For a message whose `values(name)` gives the value of each field line called `name`."""

    def get(self, name):
        """The combined value of the field, or None."""
        values = self.values(name)
        return ", ".join(values) if values else None

    @property
    def proxy_error(self):
        """RFC 9209's error type when the proxy made this response itself, else None."""
        match = re.match(r"outrider; error=(\w+)", self.get("proxy-status") or "")
        return match and match[1]
