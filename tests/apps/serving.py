"""Serving a web app on a loopback port, for the length of a block."""

import socket
import threading
from contextlib import contextmanager

import uvicorn


def address_of(listener):
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def served(app):
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield address_of(listener)
        finally:
            server.should_exit = True
            thread.join()
