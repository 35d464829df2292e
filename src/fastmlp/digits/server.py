"""The drawing page's server. It listens on loopback, and has one page and one endpoint."""

import json
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import resources
from threading import BoundedSemaphore
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from fastmlp.arrays import Array
from fastmlp.digits.framing import as_inputs, frame
from fastmlp.digits.marks import Mark
from fastmlp.digits.reader import digit_model
from fastmlp.encoding.targets import Classes
from fastmlp.model.adapters import ModelLike
from fastmlp.model.model import Model

CANVAS = 280  # a drawing is exactly this many bytes square
_MAX_CONNECTIONS, _MAX_UNITS = 16, 1024


def look_at(model: Model, drawing: NDArray[np.uint8]) -> dict[str, object]:
    """All that the page shows, taking the whole of a drawing's ink as one digit."""
    assert model.image_shape and isinstance(model.target, Classes)
    mask, names = drawing > 64, model.target.names
    order = sorted(range(len(names)), key=names.__getitem__)
    if not mask.any():
        return {"names": [names[k] for k in order]}
    ((rows, columns),) = ndimage.find_objects(mask * 1)
    mark = Mark(rows.start, columns.start, mask[rows, columns])
    X = as_inputs(frame(drawing.astype(np.float32), mark)[None], model)
    net, scaling = model.networks[0], model.encoder.scaling
    hidden = [net.predictor.predict(X, l, scaling) for l in range(len(net.sizes) - 2)]
    return {
        "names": [names[k] for k in order],
        "probabilities": model.predict_values(X, warn=False)[0, order].tolist(),
        "input": _grey_levels(model.image_shape.upright(X)[0]),
        "hidden": [_grey_levels(layer[0, :_MAX_UNITS]) for layer in hidden],
    }


def _grey_levels(values: Array) -> list[object]:
    return np.rint(255 * (values - values.min()) / (np.ptp(values) or 1)).astype(int).tolist()


class _Handler(BaseHTTPRequestHandler):
    timeout = 5
    server: DrawingServer

    def _is_allowed(self, path: str) -> bool:
        """Another site's page can reach loopback, but it cannot give our name as its own."""
        hosts = {f"{name}:{self.server.server_port}" for name in ("127.0.0.1", "localhost")}
        origin = self.headers.get("Origin")
        is_cross_origin = origin and origin.removeprefix("http://") not in hosts
        if self.headers.get("Host") not in hosts or is_cross_origin:
            self.send_error(HTTPStatus.FORBIDDEN)
        elif self.path != path:
            self.send_error(HTTPStatus.NOT_FOUND)
        else:
            return True
        return False

    def _send(self, kind: str, content: bytes) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("X-Frame-Options", "DENY")
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self) -> None:
        if self._is_allowed("/"):
            page = resources.files(__package__) / "draw.html"
            self._send("text/html; charset=utf-8", page.read_bytes())

    def do_POST(self) -> None:
        if not self._is_allowed("/read"):
            return
        is_sized = self.headers.get("Content-Length") == str(CANVAS**2)
        if not is_sized or len(body := self.rfile.read(CANVAS**2)) != CANVAS**2:
            self.send_error(HTTPStatus.BAD_REQUEST, f"a drawing is {CANVAS} by {CANVAS} bytes")
            return
        drawing = np.frombuffer(body, np.uint8).reshape(CANVAS, CANVAS)
        self._send("application/json", json.dumps(look_at(self.server.model, drawing)).encode())

    def log_message(self, format: str, *arguments: object) -> None:
        pass


class DrawingServer(ThreadingHTTPServer):
    """Serves the page at `url` once `serve_forever` is called. Port 0 takes any free one."""

    def __init__(self, model: ModelLike | None = None, port: int = 0) -> None:
        self.model, self._slots = digit_model(model), BoundedSemaphore(_MAX_CONNECTIONS)
        look_at(self.model, np.eye(CANVAS, dtype=np.uint8) * 255)  # compiles, if it must
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._slots.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        except ConnectionError:
            pass  # the page was closed
        finally:
            self._slots.release()
