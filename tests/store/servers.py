"""A real PostgreSQL and a real uvicorn, both on this machine only."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
import uvicorn


@contextmanager
def postgres_server():
    """Yields a function that makes an empty database and returns its URL.

    Its attributes `stop` and `start` do so to the server.
    """
    psycopg = pytest.importorskip("psycopg")
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if initdb is None:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        def new_database():
            name = f"db{os.urandom(4).hex()}"
            with psycopg.connect(host=folder, user="postgres", autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE {name}")
            return f"postgresql://postgres@/{name}?host={folder}"

        run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-c listen_addresses='' -c unix_socket_directories={folder} -c fsync=off"
        start = partial(run, "pg_ctl", "start", "-w", "-l", f"{folder}/log", "-o", options)
        new_database.start, new_database.stop = start, partial(run, "pg_ctl", "stop", "-w")
        start()
        try:
            yield new_database
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@contextmanager
def running(app, port=0):
    """Yields the URL of the app on uvicorn, in a thread and on loopback."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


_SERVE = """
import pathlib, sys
from opengrade.server import serve
from opengrade.store import open_store
store = open_store(None, home=pathlib.Path(sys.argv[1]))
serve(store, port=int(sys.argv[2]), on_ready=lambda url: print(url, flush=True))
"""


@contextmanager
def server_process(home, port=0):
    """Yields the URL of a server in a process of its own, which is killed at the end."""
    command = [sys.executable, "-c", _SERVE, str(home), str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def port_of(url):
    return int(url.rpartition(":")[2])
