"""Keeps one channel to 127.0.0.1:9000. For each timeout read, in JSON, starts a call. As each call
ends, prints the pod that answered or the name of the status."""

import json
import os
import sys

import grpc


def report(call):
    outcome = call.code().name.encode() if call.exception() else call.result()
    os.write(1, outcome + b"\n")


channel = grpc.insecure_channel("127.0.0.1:9000", [("grpc.enable_http_proxy", 0)])
who = channel.unary_unary("/test.Pod/Who")
calls = []  # One that is collected is cancelled.
print("ready", flush=True)
for line in sys.stdin:
    calls.append(who.future(b"", timeout=json.loads(line)))
    calls[-1].add_done_callback(report)
