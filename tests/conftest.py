"""Fixtures for every test. A test talks only to servers that it starts on the loopback address."""

import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import opengrade
from tests.provider import Endpoint

PUBLIC_DATA = Path(
    os.environ.get("PUBLIC_DATA") or Path(__file__).parents[2] / "shared" / "data"
).absolute()
INHERITED = re.compile(r"(OPENGRADE|OPENAI|ANTHROPIC|LANG(CHAIN|SMITH)|OTEL|GITHUB|CI)_|.*_PROXY$")
NO_TELEMETRY = {
    "ANONYMIZED_TELEMETRY": "False",
    "DEEPEVAL_TELEMETRY_OPT_OUT": "YES",
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPIK_ANALYTICS_ENABLE": "false",
    "OPIK_SENTRY_ENABLE": "false",
    "OPIK_TRACK_DISABLE": "true",
    "RAGAS_DO_NOT_TRACK": "true",
    "TRACELOOP_TELEMETRY": "false",
}
os.environ.update(NO_TELEMETRY)  # Some libraries read these when a test module imports them.


@pytest.fixture(autouse=True)
def home(tmp_path, tmp_path_factory, monkeypatch):
    """Every test has its own store and working folder, and none of the developer's settings."""
    for name in [name for name in os.environ if INHERITED.match(name.upper())]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPENGRADE_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path_factory.mktemp("work"))
    return tmp_path / "home"


@pytest.fixture
def quiet(monkeypatch):
    """No progress, summary or colour. List it before `og`, or in `usefixtures`."""
    monkeypatch.setenv("OPENGRADE_QUIET", "1")
    monkeypatch.setenv("NO_COLOR", "1")


@pytest.fixture
def og():
    with opengrade.Opengrade() as instance:
        yield instance
    instance.uninstrument()
    instance.flush()


@pytest.fixture(scope="session")
def public_data():
    """The folder of public test collections, which are not part of the repository."""
    if not PUBLIC_DATA.is_dir():
        pytest.skip("set PUBLIC_DATA to the folder of public test collections")
    return PUBLIC_DATA


@pytest.fixture
def endpoint():
    """A mock provider, which approves of everything until its `reply` is set."""
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def provider(home):
    """A mock of every provider's API, which the SDKs are pointed at. Its `log` has each call."""
    from mock_provider import serving

    with serving() as model:
        yield model


@pytest.fixture
def python():
    """Runs Python with these arguments in a process of its own."""
    return lambda *arguments: subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=120, check=False
    )


@pytest.fixture
def serve():
    """Starts `opengrade serve` on this test's store, after any set-up code. Gives its URL."""
    started = []

    def start(setup=""):
        code = f"{setup}\nimport runpy\nrunpy.run_module('opengrade', run_name='__main__')"
        command = [sys.executable, "-u", "-c", code, "serve", "--port", "0"]
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        started.append(process)
        for line in process.stdout:
            if url := re.search(r"http://127\.0\.0\.1:\d+", line):
                return url[0]
        return pytest.fail("The server did not start.")

    pytest.importorskip("fastapi")
    yield start
    for process in started:
        process.kill()
        process.communicate()
