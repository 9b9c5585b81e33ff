"""A model provider on the loopback address, which real SDKs and judges can call."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import opengrade


class Endpoint(ThreadingHTTPServer):
    """A mock provider. By default it is a judge that approves of everything.

    Set `reply` to a function from a request's body to a body, or to (status, body, headers).
    A body is JSON, the text of an event stream, or protobuf bytes.
    """

    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.keys, self.reply = [], [], self.approval

    def judge(self, **settings):
        return opengrade.Judge("mock", base_url=self.url, **settings)

    def approval(self, request):
        schema = request.get("response_format", {}).get("json_schema", {}).get("schema")
        return self.completion(json.dumps(self.verdict(schema)))

    def verdict(self, schema=None):
        """The kindest value that fits a schema, so that no case depends on a prompt's wording."""
        if schema is None:
            return {"reason": "Fine.", "score": 5}
        if "anyOf" in schema:
            return self.verdict(schema["anyOf"][0])
        if "properties" in schema:
            return {key: self.verdict(part) for key, part in schema["properties"].items()}
        if "items" in schema:
            return [self.verdict(schema["items"])] * schema.get("minItems", 1)
        if options := schema.get("enum"):
            return options[0] if isinstance(options[0], str) else max(options)
        return {"string": "Fine.", "boolean": True}.get(schema["type"], schema.get("maximum", 5))

    def completion(self, text, finish="stop", **choice):
        message = {"role": "assistant", "content": text}
        return {
            "id": "c1",
            "object": "chat.completion",
            "created": 1,
            "model": "mock",
            "choices": [{"index": 0, "finish_reason": finish, "message": message, **choice}],
            "usage": {"prompt_tokens": 900, "completion_tokens": 20, "total_tokens": 920},
        }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = self.rfile.read(int(self.headers["content-length"]))
        if "json" in self.headers.get("content-type", ""):
            request = json.loads(request)
        self.server.requests.append(request)
        self.server.keys.append(self.headers.get("authorization"))
        reply = self.server.reply(request)
        status, body, headers = reply if isinstance(reply, tuple) else (200, reply, {})
        if isinstance(body, bytes):
            kind = "application/x-protobuf"
        elif isinstance(body, str):
            kind, body = "text/event-stream", body.encode()
        else:
            kind, body = "application/json", json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
