"""grpc_pod.py NAME [HOST]: a gRPC server on port 9090 that answers every call with NAME."""

import concurrent.futures
import sys

import grpc

who = grpc.unary_unary_rpc_method_handler(lambda *_: sys.argv[1].encode())
server = grpc.server(
    concurrent.futures.ThreadPoolExecutor(2),
    handlers=[grpc.method_handlers_generic_handler("test.Pod", {"Who": who})],
)
server.add_insecure_port(f"{sys.argv[2] if sys.argv[2:] else '127.0.0.1'}:9090")
server.start()
print("listening", flush=True)
server.wait_for_termination()
