"""Finding out where the capture rules of a network namespace send a connection."""

import contextlib
import select
import socket
import struct

from support.waiting import PATIENCE

INBOUND, OUTBOUND = 15006, 15001
_SO_ORIGINAL_DST = 80


def _original_destination(connection, is_v6):
    level, start, size = (socket.IPPROTO_IPV6, 8, 16) if is_v6 else (socket.SOL_IP, 4, 4)
    address = connection.getsockopt(level, _SO_ORIGINAL_DST, 28)
    host = socket.inet_ntop(socket.AF_INET6 if is_v6 else socket.AF_INET, address[start:][:size])
    return host, struct.unpack_from("!H", address, 2)[0]


def arrival(pod, client, server, host, port):
    """Who gets a connection from `client` to that address of `server`: `inbound`, `outbound` or
    `server`. A capture port of `pod` must be able to tell which address was dialled."""
    with contextlib.ExitStack() as stack:
        names = {}
        for name, where, number in (
            ("inbound", pod, INBOUND), ("outbound", pod, OUTBOUND), ("server", server, port)
        ):
            with where.entered():
                listener = socket.create_server(
                    ("", number), family=socket.AF_INET6, dualstack_ipv6=True
                )
            names[stack.enter_context(listener)] = name
        with client.entered():
            stack.enter_context(socket.create_connection((host, port), PATIENCE))
        (listener,) = select.select(names, [], [], PATIENCE)[0]
        accepted = stack.enter_context(listener.accept()[0])
        if names[listener] != "server":
            assert _original_destination(accepted, ":" in host) == (host, port)
        return names[listener]
