"""Serving one page to this machine alone, from this process, so that nothing outlives it."""

import secrets
import sys
import threading
import webbrowser
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def serve(page: str, *, browser: bool) -> None:
    """Serve a page on a free loopback port until Ctrl-C."""
    body = page.encode()
    # Other users of the machine, and pages open in its browser, can reach the port but not guess the path.
    path = f"/{secrets.token_urlsafe(12)}"

    class Handler(BaseHTTPRequestHandler):
        def handle(self) -> None:
            with suppress(ConnectionError):
                super().handle()

        def do_GET(self) -> None:
            if self.path != path:
                self.send_error(HTTPStatus.NOT_FOUND)
                return
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """Keep requests off the terminal."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, suppress(KeyboardInterrupt):
        address = f"http://127.0.0.1:{server.server_port}{path}"
        print(f"Playing at {address} (Ctrl-C stops)", file=sys.stderr, flush=True)
        if browser:
            # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.serve_forever()
