"""A web server on loopback, for a folder, that can be told to misbehave."""

import contextlib
import functools
import http.server
import re
import threading
from pathlib import Path


class _Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def _answer(self, status, body, missing=0):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body) + missing))
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = bool(missing)

    def do_GET(self):
        server, file = self.server, Path(self.translate_path(self.path))
        server.requests.append(self.path)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if answer := server.override(self.path):
            self._answer(*answer)
        elif wanted and server.knows_ranges and file.is_file():
            self._answer(206, file.read_bytes()[int(wanted[1]) : int(wanted[2]) + 1])
        else:
            super().do_GET()


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, *_):
        pass  # Clients hang up on answers that they do not want.


@contextlib.contextmanager
def web_server(folder):
    """Yields a server with its `url` and the paths of its `requests`.

    Its `override` takes a path, and may return a status, a body and how many more bytes to promise.
    """
    with _Server(("127.0.0.1", 0), functools.partial(_Handler, directory=folder)) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.requests, server.override, server.knows_ranges = [], lambda path: None, True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
