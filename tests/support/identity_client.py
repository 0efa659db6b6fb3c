"""A client of api/identity.proto.

It is not grpcio, whose threads would outlive a test in the network namespace where they began.
"""

import functools
import socket
import ssl
import subprocess
import types
import urllib.parse

import grpc
import h2.connection
import h2.events
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from google.protobuf import descriptor_pb2, message_factory

from support.outrider import ROOT
from support.waiting import PATIENCE

SERVER_NAME = "controller.outrider.internal"

_PEM_END = b"-----END CERTIFICATE-----\n"
_CODES = {code.value[0]: code.name for code in grpc.StatusCode}


@functools.cache
def _messages():
    command = ["protoc", "--descriptor_set_out=/dev/stdout", "api/identity.proto"]
    files = descriptor_pb2.FileDescriptorSet.FromString(subprocess.check_output(command, cwd=ROOT))
    found = message_factory.GetMessages(files.file)
    return types.SimpleNamespace(**{name.rsplit(".")[-1]: kind for name, kind in found.items()})


def certificates(pem):
    blocks = pem.encode().split(_PEM_END)[:-1]
    return [x509.load_pem_x509_certificate(block + _PEM_END) for block in blocks]


def signing_request(key=None, *extensions):
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "somebody else")])
    builder = x509.CertificateSigningRequestBuilder().subject_name(subject)
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    request = builder.sign(key or ec.generate_private_key(ec.SECP256R1()), hashes.SHA256())
    return request.public_bytes(serialization.Encoding.PEM).decode()


def encode(request):
    return _messages().IssueCertificateRequest(signing_request=request).SerializeToString()


class IdentityClient:
    """One connection, from the address `source`, to a controller that must prove `name`."""

    def __init__(self, address, roots, name=SERVER_NAME, source="127.0.0.1"):
        context = ssl.create_default_context(cadata=roots)
        context.set_alpn_protocols(["h2"])
        clear = socket.create_connection(address.split(":"), PATIENCE, (source, 0))
        clear.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = context.wrap_socket(clear, server_hostname=name)
        self.peer = x509.load_der_x509_certificate(self._socket.getpeercert(binary_form=True))
        self._h2 = h2.connection.H2Connection()
        self._h2.initiate_connection()

    def call_all(self, tokens, message):
        """Makes a call for each token, all at once. For each: (code, error, response's bytes)."""
        fields, bodies = {}, {}
        for token in tokens:
            stream = self._h2.get_next_available_stream_id()
            fields[stream], bodies[stream] = {}, b""
            head = {
                ":method": "POST",
                ":scheme": "https",
                ":authority": SERVER_NAME,
                ":path": "/outrider.v1.IdentityService/IssueCertificate",
                "content-type": "application/grpc",
                "te": "trailers",
                **({"authorization": f"Bearer {token}"} if token else {}),
            }
            self._h2.send_headers(stream, list(head.items()))
            self._h2.send_data(stream, len(message).to_bytes(5, "big") + message, end_stream=True)
        while not all(b"grpc-status" in each for each in fields.values()):
            self._socket.sendall(self._h2.data_to_send())
            data = self._socket.recv(65536)
            if not data:
                raise ConnectionResetError("the controller closed the connection")
            for event in self._h2.receive_data(data):
                if isinstance(event, (h2.events.ResponseReceived, h2.events.TrailersReceived)):
                    fields[event.stream_id].update(event.headers)
                elif isinstance(event, h2.events.DataReceived):
                    bodies[event.stream_id] += event.data
                    self._h2.acknowledge_received_data(len(event.data), event.stream_id)
        return [
            (
                _CODES[int(each[b"grpc-status"])],
                urllib.parse.unquote(each.get(b"grpc-message", b"")),
                bodies[stream][5:],
            )
            for stream, each in fields.items()
        ]

    def issue(self, token, request=None):
        ((code, error, body),) = self.call_all([token], encode(request or signing_request()))
        assert code == "OK", error
        return _messages().IssueCertificateResponse.FromString(body)

    def refusal(self, token, message=None):
        """As `CODE: error`. By default the message is a good one."""
        message = encode(signing_request()) if message is None else message
        ((code, error, _),) = self.call_all([token], message)
        return f"{code}: {error}"

    def close(self):
        self._socket.close()
