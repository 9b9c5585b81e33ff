"""A chat completions server on loopback. Only the model is scripted.

The error bodies are in the form that each named provider sends.
"""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Response:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Call:
    path: str
    headers: dict
    raw: bytes
    at: float

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]

    @property
    def labels(self):
        return re.findall(r'^  "(\w+)": \{"reason"', self.prompt, re.MULTILINE)

    def piece(self, name):
        found = re.search(rf"<({name}-\w{{8}})>\n(.*?)\n</\1>", self.prompt, re.DOTALL)
        return found and found[2]


SILENCE = object()
TRICKLE = object()


def completion(content, finish="stop", tokens=(800, 100), **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}}
    body = {"id": "chatcmpl-1", "object": "chat.completion", "created": 0, "model": "m"}
    body["choices"] = [choice | {"finish_reason": finish}]
    if tokens:
        read, written = tokens
        usage = {"prompt_tokens": read, "completion_tokens": written}
        body["usage"] = usage | {"total_tokens": read + written}
    return Response(body)


def verdicts(*choices):
    """A script that gives these verdicts to the first labels asked about."""

    def reply(call):
        pairs = zip(call.labels, choices, strict=False)
        entries = {label: {"reason": f"About {label}.", "verdict": v} for label, v in pairs}
        return json.dumps({"verdicts": entries})

    return reply


def grade(score, reason="It is so."):
    return json.dumps({"reason": reason, "score": score})


def first_choices(call):
    """Whatever the schema of the request lists first: the best verdict, for all but `refusal`."""

    def fill(schema):
        if "anyOf" in schema:
            return fill(schema["anyOf"][0])
        if "properties" in schema:
            return {key: fill(inner) for key, inner in schema["properties"].items()}
        return schema.get("enum", ["It is so."])[0]

    return json.dumps(fill(call.body["response_format"]["json_schema"]["schema"]))


def openai_error(status, message, kind="invalid_request_error", code=None, param=None, **headers):
    body = {"error": {"message": message, "type": kind, "param": param, "code": code}}
    return Response(body, status, {name.replace("_", "-"): v for name, v in headers.items()})


def rate_limit(**headers):
    message = "Rate limit reached for requests"
    return openai_error(429, message, "requests", "rate_limit_exceeded", **headers)


def gemini_error(status, name, message):
    return Response([{"error": {"code": status, "message": message, "status": name}}], status)


class Endpoint(ThreadingHTTPServer):
    """Each call gets the next step of `script`, and the last step repeats.

    A step is the model's text, a Response, SILENCE, TRICKLE, or a function from the Call to one.
    """

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = [first_choices]
        self.calls = []
        self.delay = 0
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that gave up has closed its socket."""

    def answer(self, call):
        with self.lock:
            step = self.script[min(len(self.calls), len(self.script) - 1)]
            self.calls.append(call)
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        time.sleep(self.delay)
        while callable(step):
            step = step(call)
        with self.lock:
            self.in_flight -= 1
        return completion(step) if isinstance(step, str) else step


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.answer(Call(self.path, headers, raw, time.monotonic()))
        if response is SILENCE:
            self.server.closing.wait()
            self.close_connection = True
        elif response is TRICKLE:
            self._begin(200, {"content-length": 10**6})
            while not self.server.closing.wait(0.02):
                self.wfile.write(b" ")
        else:
            body = response.body
            content = (body if isinstance(body, str) else json.dumps(body)).encode()
            self._begin(response.status, {"content-length": len(content), **response.headers})
            self.wfile.write(content)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *arguments):
        pass
