"""In-process HTTP servers, and a proxy that records requests and can spoil them."""

import http.client
import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass
class Request:
    method: str
    target: str
    # Names are in lower case.
    headers: dict[str, str]
    body: bytes


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


def json_reply(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> Reply:
    return Reply(status, json.dumps(body).encode(), headers or {})


def once(applies: Callable[[Request], Any], reply: Reply) -> Callable[[Request], Reply | None]:
    """An interceptor that answers the first request to which it `applies`."""
    left = [reply]
    return lambda request: left.pop() if left and applies(request) else None


class WebServer:
    def __init__(self) -> None:
        self.requests: list[Request] = []
        owner = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self) -> None:
                headers = {name.lower(): value for name, value in self.headers.items()}
                request = Request(
                    self.command, self.path, headers, self.rfile.read(int(headers.get("content-length", 0)))
                )
                owner.requests.append(request)
                reply = owner.answer(request)
                self.send_response_only(reply.status)
                for name, value in ({"content-length": str(len(reply.body))} | reply.headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else reply.body)

            do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_PATCH = serve

        class Listener(ThreadingHTTPServer):
            request_queue_size = 256

            def handle_error(self, request: Any, client_address: Any) -> None:
                """A client may hang up at any time. Any other failure shows as a broken reply."""

        self.listener = Listener(("127.0.0.1", 0), Handler)
        self.endpoint = f"http://127.0.0.1:{self.listener.server_port}"
        threading.Thread(target=self.listener.serve_forever, args=[0.02], daemon=True).start()

    def answer(self, request: Request) -> Reply:
        raise NotImplementedError

    def stop(self) -> None:
        self.listener.shutdown()
        self.listener.server_close()


class Proxy(WebServer):
    """Passes requests to a port, with their Host header, so that signatures hold."""

    def __init__(self, port: int) -> None:
        self.port = port
        # May answer in the server's place.
        self.intercept: Callable[[Request], Reply | None] = lambda request: None
        super().__init__()

    def answer(self, request: Request) -> Reply:
        return self.intercept(request) or self.forward(request)

    def forward(self, request: Request) -> Reply:
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request(request.method, request.target, request.body or None, request.headers)
            reply = connection.getresponse()
            headers = {name.lower(): value for name, value in reply.getheaders()}
            headers.pop("transfer-encoding", None)
            return Reply(reply.status, reply.read(), headers)
        finally:
            connection.close()
