"""An HTTP server on loopback that gathers concurrent requests into one batch, as an inference server does."""

import contextlib
import json
import queue
import threading
from concurrent.futures import Future
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# A batch is closed once no request has come for this many seconds. It is long, so that a busy machine splits none.
QUIET = 0.3


def _gather(waiting, model):
    while first := waiting.get():
        batch = [first]
        with contextlib.suppress(queue.Empty):
            while True:
                batch.append(waiting.get(timeout=QUIET))
        for (_, reply), output in zip(batch, model([given for given, _ in batch]), strict=True):
            reply.set_result(output)


@contextlib.contextmanager
def serving(model):
    """Yield the address of `model`, which takes a list of inputs and gives a list of outputs."""
    waiting = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            waiting.put((request["input"], reply := Future()))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"output": reply.result()}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        threading.Thread(target=_gather, args=(waiting, model), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
            waiting.put(None)
