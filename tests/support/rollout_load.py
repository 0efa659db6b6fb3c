"""Steady load from clients that never repeat a request, so that each loss shows.

`python3 -m support.rollout_load CLIENT=HOST:PORT...` prints a line once every client has been
answered, runs until its input ends, and then prints what happened as JSON. It is a process of its
own so that all of gRPC's threads are in the cluster's network.
"""

import asyncio
import collections
import json
import socket
import sys
import threading
import time

import grpc
import websockets

from support import http1, http2
from support.waiting import wait_until

TIMEOUT = 10
BODY = b"hello"
COPIES = 2  # Of each client.

stopping = threading.Event()


def check(status, body):
    assert (status, body) == (200, BODY), f"status {status}"
    return "ok"


def h1_keep_alive(address, fields=()):
    with http1.Connection(socket.create_connection(address, TIMEOUT)) as connection:
        while True:
            answer = connection.exchange("POST", fields=fields, body=BODY)
            yield check(answer.status, answer.body)
            if answer.get("Connection") == "close":
                return


def h1_once(address):
    return h1_keep_alive(address, {"Connection": "close"})


def h2(address):
    with http2.Client(socket.create_connection(address, TIMEOUT)) as connection:
        while not connection.goaways:
            for stream in [connection.request("POST", body=BODY) for _ in range(2)]:
                yield check(stream.wait_for_end().status, stream.body)


def grpc_calls(address):
    options = [("grpc.enable_retries", 0), ("grpc.use_local_subchannel_pool", 1),
               ("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel("ipv4:%s:%d" % address, options) as channel:
        call = channel.unary_unary("/test.Echo/Unary")
        while True:
            yield check(200, call(BODY, timeout=TIMEOUT))


def websocket(address):
    async def converse():
        async with websockets.connect("ws://%s:%d" % address, open_timeout=TIMEOUT) as peer:
            while not stopping.is_set():
                await peer.send(BODY)
                outcomes.append(check(200, await asyncio.wait_for(peer.recv(), TIMEOUT)))
                answered.add(threading.current_thread())
                await asyncio.sleep(0.05)

    outcomes = []
    try:
        asyncio.run(converse())
    except websockets.ConnectionClosed as closed:
        outcomes.append(f"closed {closed.code}")
    return outcomes


CLIENTS = {"h1": h1_keep_alive, "h1-once": h1_once, "h2": h2, "grpc": grpc_calls, "ws": websocket}

answered = set()


def drive(client, address, outcomes):
    while not stopping.is_set():
        try:
            for outcome in client(address):
                outcomes[outcome] += 1
                answered.add(threading.current_thread())
                if stopping.is_set() and client is not websocket:
                    break
        except Exception as error:
            cause = error.code().name if isinstance(error, grpc.RpcError) else str(error)[:30]
            outcomes[f"{type(error).__name__} {cause}"] += 1
            time.sleep(0.05)


def main():
    runs = []
    for argument in sys.argv[1:] * COPIES:
        name, address = argument.split("=")
        host, port = address.split(":")
        outcomes = collections.Counter()
        thread = threading.Thread(
            target=drive, args=(CLIENTS[name], (host, int(port)), outcomes), daemon=True)
        thread.start()
        runs.append((name, thread, outcomes))
    wait_until(lambda: len(answered) == len(runs), "every client to be answered")
    print("answered", flush=True)
    sys.stdin.read()
    stopping.set()
    totals = collections.defaultdict(collections.Counter)
    for name, thread, outcomes in runs:
        thread.join()
        totals[name] += outcomes
    print(json.dumps(totals))


if __name__ == "__main__":
    main()
