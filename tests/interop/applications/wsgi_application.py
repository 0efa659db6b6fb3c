"""What gunicorn serves in the tests."""

import hashlib
import json


def application(environ, start_response):
    path = environ["PATH_INFO"]
    if path == "/stream":
        start_response("200 OK", [("Content-Type", "text/plain")])
        return (b"line %d\n" % number for number in range(1000))
    if path == "/refuse":
        start_response("403 Forbidden", [("Content-Length", "2")])
        return [b"no"]
    headers = {
        name.removeprefix("HTTP_").lower().replace("_", "-"): value
        for name, value in environ.items()
        if name.startswith("HTTP_")
    }
    digest = hashlib.sha256(environ["wsgi.input"].read()).hexdigest()
    body = json.dumps({"target": environ["RAW_URI"], "headers": headers, "sha256": digest}).encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
