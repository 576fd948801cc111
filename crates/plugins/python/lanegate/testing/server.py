"""The HTTP server under each stand-in."""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

# How soon a server notices that it is closed.
POLL_S = 0.02


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: bytes


@dataclass
class Response:
    body: str
    status: int = 200
    content_type: str = "application/json"

    @classmethod
    def json(cls, value: object, status: int = 200) -> Response:
        return cls(json.dumps(value), status)


class Server:
    """Listens on a free port of the loopback interface, and answers each request on a thread of its own."""

    def __init__(self, answer: Callable[[Request], Response]) -> None:
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                headers = {name.lower(): value for name, value in self.headers.items()}
                response = answer(Request(self.path, headers, self._read_body()))
                body = response.body.encode()
                # A gateway that has stopped is no longer there to read it.
                with contextlib.suppress(ConnectionError):
                    self.send_response(response.status)
                    self.send_header("Content-Type", response.content_type)
                    self.send_header("Content-Length", str(len(body)))
                    self.send_header("Connection", "close")
                    self.end_headers()
                    self.wfile.write(body)

            def _read_body(self) -> bytes:
                if self.headers["Transfer-Encoding"] != "chunked":
                    return self.rfile.read(int(self.headers["Content-Length"] or 0))
                body = b""
                while size := int(self.rfile.readline(), 16):
                    body += self.rfile.read(size)
                    self.rfile.readline()
                self.rfile.readline()
                return body

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._server = ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads = True
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=[POLL_S], daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
