"""The store's methods over HTTP. Only the protocol's names can be called, and only with data."""

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError

from opengrade.models.errors import OpengradeAPIError, OpengradeConnectionError
from opengrade.models.plain import dumps
from opengrade.server.permission import check_may_delete
from opengrade.server.replies import JSON, media_type, problem, store_of
from opengrade.store.sql import SqlStore
from opengrade.store.wire import MAX_CALL_BYTES, METHODS, PREFIX, Method

router = APIRouter()


@router.get("/health")
def health(request: Request) -> Response:
    try:
        return Response(dumps(store_of(request).health()), media_type=JSON)
    except OpengradeConnectionError:
        return problem(503, "The server can't reach its database.")


@router.post(PREFIX + "/{name}")
async def call(request: Request, name: str, upload: str | None = None) -> Response:
    if name not in METHODS:
        return problem(404, f"This server has no method {name!r}. It may need an upgrade.")
    if media_type(request) != JSON:
        return problem(415, f"Send the arguments as {JSON}.")
    if name == "delete":
        await run_in_threadpool(check_may_delete, request, by_cookie=False)
    store = store_of(request)
    body = await (run_in_threadpool(store.read_upload, upload) if upload else request.body())
    return Response(await run_in_threadpool(_run, store, METHODS[name], body), media_type=JSON)


@router.put(PREFIX + "/uploads/{upload}/{part:int}", status_code=204)
async def put_part(request: Request, upload: str, part: int) -> None:
    put, body = store_of(request).put_part, await request.body()
    await run_in_threadpool(put, upload, part, body, max_total=MAX_CALL_BYTES)


@router.delete(PREFIX + "/uploads/{upload}", status_code=204)
def delete_upload(request: Request, upload: str) -> None:
    store_of(request).delete_upload(upload)


def _run(store: SqlStore, method: Method, body: bytes) -> bytes:
    try:
        arguments = method.read_call(body)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = ".".join(map(str, (method.name, *first["loc"])))
        raise OpengradeAPIError(422, f"{where}: {first['msg']}.") from error
    except ValueError as error:
        raise OpengradeAPIError(400, f"The body can't be read: {error}.") from error
    return method.write_result(getattr(store, method.name)(**arguments))
