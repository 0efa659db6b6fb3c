"""A real gRPC server and client, for a service whose messages are plain bytes."""

import concurrent.futures
import queue

import grpc

from support.waiting import PATIENCE

_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_send_message_length", -1),
    ("grpc.so_reuseport", 0),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # Or two clients would share one connection.
]


class GrpcServer:
    """Serves `test.Echo`. A keyword replaces that method's handler; `identity` turns TLS on.

    Unary returns its message, Split streams its words, Join joins the messages with spaces, and
    Chat returns each message as it comes.
    """

    def __init__(self, identity=None, address=("127.0.0.1", 0), **handlers):
        methods = {
            "Unary": (grpc.unary_unary_rpc_method_handler, lambda message, _: message),
            "Split": (grpc.unary_stream_rpc_method_handler, lambda text, _: iter(text.split())),
            "Join": (grpc.stream_unary_rpc_method_handler, lambda words, _: b" ".join(words)),
            "Chat": (grpc.stream_stream_rpc_method_handler, lambda messages, _: messages),
        }
        service = {
            name: kind(handlers.get(name.lower(), usual)) for name, (kind, usual) in methods.items()
        }
        self._server = grpc.server(
            concurrent.futures.ThreadPoolExecutor(32),
            handlers=[grpc.method_handlers_generic_handler("test.Echo", service)],
            options=_OPTIONS,
        )
        if identity:
            pair = (identity.key.read_bytes(), identity.certificate.read_bytes())
            credentials = grpc.ssl_server_credentials([pair])
            port = self._server.add_secure_port("%s:%d" % address, credentials)
        else:
            port = self._server.add_insecure_port("%s:%d" % address)
        self.address = (address[0], port)
        self.url = ("https://%s:%d" if identity else "h2c://%s:%d") % self.address
        self._server.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._server.stop(None).wait(PATIENCE)


class GrpcClient:
    """A channel to `test.Echo`, at one (host, port) or the first of several that answers.

    `ca` is an Authority, and turns TLS on.
    """

    def __init__(self, *addresses, ca=None):
        target = "ipv4:" + ",".join("%s:%d" % address for address in addresses)
        if ca:
            credentials = grpc.ssl_channel_credentials(ca.certificate.read_bytes())
            options = [*_OPTIONS, ("grpc.ssl_target_name_override", "localhost")]
            self.channel = grpc.secure_channel(target, credentials, options)
        else:
            self.channel = grpc.insecure_channel(target, _OPTIONS)
        self.unary = self.channel.unary_unary("/test.Echo/Unary")
        self.split = self.channel.unary_stream("/test.Echo/Split")
        self.join = self.channel.stream_unary("/test.Echo/Join")
        self.chat = self.channel.stream_stream("/test.Echo/Chat")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()


class Conversation:
    """A Chat call that stays open. `call` is grpcio's, with `code()` and `cancel()`."""

    def __init__(self, client, timeout=PATIENCE):
        self._outbox = queue.SimpleQueue()
        self.call = client.chat(iter(self._outbox.get, None), timeout=timeout)
        self.call.add_callback(self.end)

    def say(self, message):
        """Sends a message, and returns the next one that arrives."""
        self._outbox.put(message)
        return next(self.call)

    def end(self):
        self._outbox.put(None)


# gRPC's part of a head, and its framing of a message, for tests that write the frames themselves.
REQUEST_FIELDS = {"content-type": "application/grpc", "te": "trailers"}
RESPONSE_FIELDS = {"content-type": "application/grpc"}


def framed(message):
    return b"\0" + len(message).to_bytes(4, "big") + message
