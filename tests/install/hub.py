"""A stand-in for huggingface.co that serves one file of VGG-16 weights."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from safetensors.numpy import save

from cbir_core.features.weights import VGG16


def hub_file(weights):
    """The weights followed by a classifier, as in the hub's file."""
    return save(weights | {"head.fc.weight": np.zeros((1000, 4096), np.float32)})


@contextlib.contextmanager
def serving(content, *, ranges=True):
    """Yields the server, with its `url` and the `sizes` of its answers."""

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == f"/{VGG16.repository}/resolve/{VGG16.revision}/model.safetensors":
                self.send_response(302)
                self.send_header("Location", "/storage")
                return self.end_headers()
            if self.path != "/storage":
                return self.send_error(404)
            wanted = self.headers["Range"] if ranges else None
            part = content[: int(wanted.removeprefix("bytes=0-")) + 1] if wanted else content
            server.sizes.append(len(part))
            self.send_response(206 if wanted else 200)
            self.send_header("Content-Length", str(len(part)))
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(part)
            return None

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.url, server.sizes = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
