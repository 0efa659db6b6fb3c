"""http_pod.py JOURNAL DELAY: answers on port 8080 after DELAY seconds, with the address called.

Each request's method and target go into JOURNAL first, so that they are known if it is killed.
"""

import asyncio
import sys

JOURNAL = open(sys.argv[1], "ab", buffering=0)
DELAY = float(sys.argv[2])


async def serve(reader, writer):
    body = writer.get_extra_info("sockname")[0].encode()
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            JOURNAL.write(head[: head.index(b" HTTP/")] + b"\n")
            await asyncio.sleep(DELAY)
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main():
    server = await asyncio.start_server(serve, port=8080)
    print("listening", flush=True)
    await server.serve_forever()


asyncio.run(main())
