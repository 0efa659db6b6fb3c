// Node's `ws` in either role. `serve FD DEFLATE` echoes on a listening socket; `dial URL` has
// messages echoed, closes, and prints what it saw.
const crypto = require("crypto");
const { once } = require("events");
const http = require("http");
const WebSocket = require("/usr/share/nodejs/ws");

function serve(fd, deflate) {
  const server = http.createServer().listen({ fd: Number(fd) });
  new WebSocket.Server({ server, perMessageDeflate: deflate === "true" }).on("connection", (peer) => {
    peer.on("message", (data, binary) => peer.send(data, { binary }));
  });
}

async function dial(url) {
  const socket = new WebSocket(url, ["chat"]);
  await once(socket, "open");
  let intact = true;
  for (const size of [0, 1, 125, 126, 1024, 65535, 65536, 1 << 20]) {
    const message = Buffer.concat([crypto.randomBytes(size >> 1), Buffer.alloc(size - (size >> 1))]);
    socket.send(message.subarray(0, size >> 2), { fin: false });
    socket.send(message.subarray(size >> 2));
    intact &&= message.equals((await once(socket, "message"))[0]);
  }
  socket.ping("there?");
  const pong = String((await once(socket, "pong"))[0]);
  socket.close(4000, "done");
  const [code, reason] = await once(socket, "close");
  const { protocol, extensions } = socket;
  console.log(JSON.stringify({ intact, pong, code, reason: String(reason), protocol, extensions }));
}

const [role, ...rest] = process.argv.slice(2);
({ serve, dial })[role](...rest);
