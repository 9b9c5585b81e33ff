"""The OpenAPI description, made from the protocol's signatures and docstrings."""

from functools import cache
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import TypeAdapter

from opengrade.models.plain import dumps
from opengrade.server.otlp import PROTOBUF, TRACES
from opengrade.server.replies import JSON
from opengrade.store import protocol
from opengrade.store.wire import METHODS, PREFIX, Method

Json = dict[str, Any]
_TEXT = {"type": "string"}
_BYTES = {"schema": {"type": "string", "format": "binary"}}
_ERRORS = {"default": {"$ref": "#/components/responses/Problem"}}
_PROBLEM = {
    "description": "401 no valid key, 404 unknown id, 409 conflict, 413 too large, 422 bad "
    "argument, 503 database away (safe to retry).",
    "content": {JSON: {"schema": {"type": "object", "properties": {"detail": _TEXT}}}},
}
_UPLOAD = {"name": "upload", "schema": _TEXT}
_IN_PATH = {"in": "path", "required": True}

router = APIRouter()


@router.get("/openapi.json")
def description(request: Request) -> Response:
    return Response(_describe(request.app.title, request.app.version), media_type=JSON)


@cache
def _describe(title: str, version: str) -> bytes:
    adapters: list[tuple[tuple[str, str], Any, TypeAdapter[Any]]] = [
        ((name, side), "validation", getattr(method, side))
        for name, method in METHODS.items()
        for side in ("arguments", "result")
    ]
    found, shared = TypeAdapter.json_schemas(
        adapters, by_alias=False, ref_template="#/components/schemas/{model}"
    )
    schemas = {key: schema for (key, _), schema in found.items()}
    for record in shared["$defs"].values():
        record.get("properties", {}).pop("_original", None)  # never stored or sent
    paths = {method.path: {"post": _operation(method, schemas)} for method in METHODS.values()}
    components = {
        "schemas": shared["$defs"],
        "responses": {"Problem": _PROBLEM},
        "securitySchemes": {"apiKey": {"type": "http", "scheme": "bearer"}},
    }
    return dumps(
        {
            "openapi": "3.1.0",
            "info": {"title": title, "version": version, "description": protocol.__doc__},
            "security": [{"apiKey": []}],
            "paths": paths | _other_paths(),
            "components": components,
        }
    )


def _operation(method: Method, schemas: dict[tuple[str, str], Json]) -> Json:
    result = {JSON: {"schema": schemas[method.name, "result"]}}
    return {
        "operationId": method.name,
        "summary": method.name.replace("_", " ").capitalize(),
        "description": method.doc,
        "parameters": [
            _UPLOAD | {"in": "query", "description": "Read the body from this upload instead."}
        ],
        "requestBody": {"content": {JSON: {"schema": schemas[method.name, "arguments"]}}},
        "responses": {"200": {"description": "The result.", "content": result}} | _ERRORS,
    }


def _other_paths() -> Json:
    def operation(summary: str, status: int, **more: Any) -> Json:
        responses = {str(status): {"description": "Done."}} | _ERRORS
        return {"summary": summary, "responses": responses, **more}

    upload = _UPLOAD | _IN_PATH
    part = {"name": "part", "schema": {"type": "integer", "minimum": 0}} | _IN_PATH
    put = operation(
        "Send one part of a large body, under an id of your choice",
        204,
        parameters=[upload, part],
        requestBody={"content": {"application/octet-stream": _BYTES}},
    )
    delete = operation("Drop an upload once its call has succeeded", 204, parameters=[upload])
    spans = {"content": {PROTOBUF: _BYTES, JSON: {"schema": {"type": "object"}}}}
    return {
        "/health": {"get": operation("Whether the database answers", 200, security=[])},
        TRACES: {"post": operation("Send spans as OTLP/HTTP", 200, requestBody=spans)},
        PREFIX + "/uploads/{upload}/{part}": {"put": put},
        PREFIX + "/uploads/{upload}": {"delete": delete},
    }
