import socket

import jsonschema
import orjson
import pytest

from opengrade import OpengradeAPIError, OpengradeError
from opengrade.server import create_app, serve
from opengrade.store import open_store
from opengrade.store.sql import SqlStore
from opengrade.store.wire import METHODS
from tests.store.records import add_experiment, full_run

JSON = {"Content-Type": "application/json"}


def test_the_description_covers_every_method_and_matches_the_replies(connect, store):
    client, project = connect(), store.ensure_project("p")
    described = client.get("/openapi.json").json()
    assert {method.path for method in METHODS.values()} < described["paths"].keys()
    assert all(hasattr(SqlStore, name) for name in METHODS)
    experiment = add_experiment(store, project)
    store.write_runs(experiment.id, [full_run()])
    for name in ("get_runs", "get_experiment"):
        operation = described["paths"][f"/api/v1/{name}"]["post"]
        arguments = {"experiment_id": experiment.id}
        reply = client.post(f"/api/v1/{name}", json=arguments).json()
        sides = (operation["requestBody"], arguments), (operation["responses"]["200"], reply)
        for side, value in sides:
            schema = side["content"]["application/json"]["schema"]
            jsonschema.validate(value, schema | {"components": described["components"]})
    assert described["components"]["schemas"]["ExperimentResponse"]["properties"].keys() == set(
        reply
    )
    assert client.get("/docs").status_code == client.get("/redoc").status_code == 404


@pytest.mark.parametrize(
    ("body", "status", "detail"),
    [
        (b"{", 400, "can't be read"),
        (b"[" * 100_000, 400, "can't be read"),
        (b"[]", 422, "write_runs"),
        (b'{"experiment_id": "e"}', 422, "write_runs.runs: Field required"),
        (b'{"experiment_id": "e", "runs": [{"item_id": 5}]}', 422, "runs.0.item_id"),
        (b'{"experiment_id": "e", "runs": [], "force": 1}', 400, "no argument 'force'"),
        (b'{"experiment_id": "e", "runs": []}', 404, "no experiment"),
    ],
    ids=range(7),
)
def test_a_bad_call_is_told_what_is_wrong(connect, body, status, detail):
    reply = connect().post("/api/v1/write_runs", content=body, headers=JSON)
    assert reply.status_code == status
    assert detail in reply.json()["detail"]


def test_an_upload_with_a_part_missing_does_nothing(connect, store):
    client, body = connect(), orjson.dumps({"name": "p"})
    client.put("/api/v1/uploads/u/1", content=body[5:])
    assert client.post("/api/v1/ensure_project?upload=u", headers=JSON).status_code == 404
    client.put("/api/v1/uploads/u/0", content=body[:5])
    assert client.post("/api/v1/ensure_project?upload=u", headers=JSON).json()["name"] == "p"
    with pytest.raises(OpengradeAPIError, match="413"):
        store.put_part("u", 2, b"more", max_total=len(body))


def test_health_fails_with_the_database(connect, store):
    with store.database.write("test") as connection:
        connection.exec_driver_sql("DROP TABLE opengrade_version")
    assert connect().get("/health").status_code == 503


def test_a_taken_port_is_a_clear_error(store):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(OpengradeError, match=f"Port {port} .* is taken"):
            serve(store, port=port)


def test_a_server_that_nobody_could_use_does_not_start(store):
    with pytest.raises(OpengradeError, match="opengrade keys create"):
        serve(store, port=0, require_key=True)


def test_a_team_server_is_not_served_again(home):
    with pytest.raises(ValueError, match="open it in a browser"):
        create_app(open_store("http://127.0.0.1:9", home=home))
