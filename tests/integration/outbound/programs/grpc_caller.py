"""Keeps one channel to 127.0.0.1:9000. For each number read, makes that many calls, and prints how
many each pod answered."""

import collections
import json
import sys

import grpc

channel = grpc.insecure_channel("127.0.0.1:9000", [("grpc.enable_http_proxy", 0)])
who = channel.unary_unary("/test.Pod/Who")
print("ready", flush=True)
for line in sys.stdin:
    answers = collections.Counter(who(b"", timeout=20).decode() for _ in range(int(line)))
    print(json.dumps(answers), flush=True)
