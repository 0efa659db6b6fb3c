// What Node serves in the tests, on the listening socket whose descriptor is the argument.
const crypto = require("crypto");
const http = require("http");

function handle(request, response) {
  if (request.url === "/stream") {
    for (let number = 0; number < 1000; ++number) response.write(`line ${number}\n`);
    response.end();
  } else if (request.url === "/refuse") {
    response.writeHead(403, { "Content-Length": 2 }).end("no");
  } else if (request.url === "/extras") {
    response.writeEarlyHints({ link: "</style.css>; rel=preload" });
    response.write("body\n");
    response.addTrailers({ "Server-Timing": "total;dur=1" });
    response.end();
  } else {
    const hash = crypto.createHash("sha256");
    request.on("data", (data) => hash.update(data));
    request.on("end", () => {
      const sha256 = hash.digest("hex");
      response.end(JSON.stringify({ target: request.url, headers: request.headers, sha256 }));
    });
  }
}

http.createServer(handle).listen({ fd: Number(process.argv[2]) });
