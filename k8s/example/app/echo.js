// Sends back what it gets, over HTTP/1.1, gRPC and WebSocket. Like many applications, it exits at
// once on SIGTERM, whatever it is in the middle of.
const crypto = require("node:crypto");
const http = require("node:http");
const http2 = require("node:http2");

const WORK_MS = 20;

process.on("SIGTERM", () => process.exit(0));

// A gRPC message goes back in its own framing, so any unary method whose reply has the type of its
// request works.
function echo(request, response) {
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => setTimeout(() => {
    const body = Buffer.concat(chunks);
    response.setHeader("x-peer", request.socket?.remoteAddress ?? "");
    if (request.headers["content-type"]?.startsWith("application/grpc")) {
      response.setHeader("content-type", "application/grpc");
      response.addTrailers({"grpc-status": "0"});
    }
    response.end(body);
  }, WORK_MS));
}

// Each frame goes back unmasked, a Close included (RFC 6455 §5.2). Messages are at most 125 bytes.
function echoFrames(request, socket) {
  const key = request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  const accept = crypto.createHash("sha1").update(key).digest("base64");
  socket.write("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n" +
               `Connection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`);
  let input = Buffer.alloc(0);
  socket.on("error", () => {}).on("end", () => socket.end()).on("data", (chunk) => {
    input = Buffer.concat([input, chunk]);
    while (input.length >= 6 && socket.writable) {
      const opcode = input[0] & 0x0f;
      const size = input[1] & 0x7f;
      if (size > 125) return socket.end(Buffer.from([0x88, 2, 0x03, 0xf1]));  // Close 1009.
      if (input.length < 6 + size) return;
      const payload = input.subarray(6, 6 + size).map((byte, i) => byte ^ input[2 + i % 4]);
      socket.write(Buffer.from([opcode === 0x9 ? 0x8a : input[0], size, ...payload]));
      if (opcode === 0x8) socket.end();
      input = input.subarray(6 + size);
    }
  });
}

http.createServer().on("upgrade", echoFrames).listen(8081);
http2.createServer(echo).listen(9000);
http.createServer(echo).listen(8080);
