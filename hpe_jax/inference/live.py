"""The live view: a page on loopback, at an address that only the user is told."""

import base64
import contextlib
import json
import secrets
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import cv2
import numpy as np

from hpe_jax.errors import HpeError, require_within
from hpe_jax.images import encode_image
from hpe_jax.inference.drawing import draw
from hpe_jax.inference.poses import Poses
from hpe_jax.inference.rows import as_rows

_PAGE = Path(__file__).with_name("live.html")
_WIDEST = 1600


class LiveView(ThreadingHTTPServer):
    """Keeps the newest frame alone, and draws it only when a page asks."""

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.home = f"/{secrets.token_urlsafe(12)}/"  # or other users and web pages could watch
        self.address = f"http://127.0.0.1:{self.server_port}{self.home}"
        self._changed, self._count = threading.Condition(), 0
        self._newest: tuple[str, np.ndarray, Poses] | None = None

    def show(self, source: str, image: np.ndarray, poses: Poses) -> None:
        with self._changed:
            self._newest, self._count = (source, image, poses), self._count + 1
            self._changed.notify_all()

    def frame_after(self, seen: str) -> dict[str, Any]:
        with self._changed:
            if not self._changed.wait_for(lambda: str(self._count) != seen, 2) or not self._newest:
                return {"count": self._count}
            count, (source, image, poses) = self._count, self._newest
        image, scale = draw(image, poses), min(_WIDEST / max(image.shape), 1)
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        about = {"count": count, "source": source, "frame": poses.frame, "time": poses.time}
        jpeg = base64.b64encode(encode_image(image, ".jpg")).decode()
        return about | {"jpeg": jpeg, "faces": as_rows(source, poses)}


class _Handler(BaseHTTPRequestHandler):
    server: LiveView

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path == self.server.home:
            kind, body = "text/html; charset=utf-8", _PAGE.read_bytes()
        elif url.path == f"{self.server.home}frame":
            frame = self.server.frame_after(parse_qs(url.query).get("after", ["0"])[0])
            kind, body = "application/json", json.dumps(frame).encode()
        else:
            return self.send_error(404)
        with contextlib.suppress(ConnectionError):  # the page was closed
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body)
        return None

    def log_message(self, *_: Any) -> None:
        """Says nothing: there is a request a frame."""


@contextlib.contextmanager
def serve(port: int) -> Iterator[LiveView]:
    require_within("port", port, 0, 65535)
    try:
        view = LiveView(port)
    except OSError as error:
        raise HpeError(f"Port {port} cannot be used: {error.strerror}. Change --port.") from error
    with view:
        threading.Thread(target=view.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield view
        finally:
            view.shutdown()
