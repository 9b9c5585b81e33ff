"""What the HTTP store does about large calls, lost replies and a server that is away."""

import time
import traceback

import httpx
import pytest

from opengrade import Opengrade, OpengradeAPIError, OpengradeConnectionError
from opengrade.models.runs import Run
from opengrade.server import create_app
from opengrade.store import open_store, outbox, wire
from opengrade.store.remote import link
from tests.store.records import add_experiment, dataset, item, span
from tests.store.servers import running


class Network(httpx.HTTPTransport):
    """The real transport, with faults to order."""

    down = False
    lose_replies = False
    fail_after = None
    requests = 0
    stand_ins = 0
    """How many more requests a proxy answers in the server's place."""

    def handle_request(self, request):
        self.requests += 1
        if self.down or self.requests > (self.fail_after or self.requests):
            raise httpx.ConnectError("Connection refused")
        if self.stand_ins:
            self.stand_ins -= 1
            return httpx.Response(404, text="404 page not found")
        response = super().handle_request(request)
        if self.lose_replies and self.requests % 2:
            response.close()
            raise httpx.ReadError("Connection reset")
        return response


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    behind = open_store(None, home=tmp_path_factory.mktemp("server"))
    with running(create_app(behind, max_request_bytes=100_000, require_key=True)) as url:
        yield behind, url, behind.create_key("tests")


@pytest.fixture
def behind(server):
    return server[0]


@pytest.fixture
def project(behind, request):
    return behind.ensure_project(request.node.name)


@pytest.fixture
def network():
    return Network()


@pytest.fixture
def connect(server, home, network):
    def connect(api_key=server[2], timeout=1):
        return open_store(server[1], home=home, api_key=api_key, timeout=timeout, transport=network)

    return connect


def test_calls_and_replies_may_be_larger_than_a_request(connect, behind, project):
    remote, items = connect(timeout=30), [item(str(n), context="x" * 1000) for n in range(1000)]
    saved = remote.save_dataset(dataset(project), items)
    assert [each.id for each in remote.get_items(saved.id)] == [each.id for each in items]
    id_, run = add_experiment(remote, project).id, Run("a", output="é" * 300_000)
    remote.write_runs(id_, [run])
    assert remote.get_runs(id_) == [run]
    with behind.database.read() as connection:
        assert connection.exec_driver_sql("SELECT * FROM uploads").all() == []


def test_runs_and_traces_past_the_limit_of_a_call_travel_in_batches(
    connect, behind, project, monkeypatch
):
    monkeypatch.setattr(link, "MAX_CALL_BYTES", 20_000)
    monkeypatch.setattr(wire, "BATCH_BYTES", 10_000)
    remote, id_ = connect(timeout=30), add_experiment(behind, project).id
    runs = [Run(f"{n // 3:02}", n % 3, output="x" * 1000) for n in range(50)]
    spans = [span(f"{id_}{n}", name="x" * 1000) for n in range(50)]
    remote.write_runs(id_, runs)
    remote.write_spans(project.id, spans)
    assert remote.get_runs(id_) == runs
    traces = remote.get_traces([each.trace_id for each in spans])
    assert [trace.spans for trace in traces] == [[each] for each in spans]


def test_every_batch_waits_when_the_server_goes_in_mid_write(
    connect, behind, project, network, monkeypatch
):
    monkeypatch.setattr(wire, "BATCH_BYTES", 1)
    id_, network.fail_after = add_experiment(behind, project).id, 2
    with pytest.raises(OpengradeConnectionError, match="runs are kept"):
        connect(timeout=0.1).write_runs(id_, [Run(name) for name in "abcde"])
    assert behind.count_runs(id_) == 2
    network.fail_after = None
    assert connect().count_runs(id_) == 5


def test_a_proxy_that_answers_for_an_absent_server_loses_no_run(connect, behind, project, network):
    remote, id_ = connect(timeout=30), add_experiment(behind, project).id
    remote.health()
    network.stand_ins = 2
    remote.write_runs(id_, [Run("a")])

    network.stand_ins = 100
    for name in "bc":
        with pytest.raises(OpengradeAPIError, match="404"):
            connect().write_runs(id_, [Run(name)])
    network.stand_ins = 0
    assert connect().count_runs(id_) == 3


def start(store, name):
    og = Opengrade(name)
    og.runtime._store = store
    return og.start_experiment(name, dataset=[{"input": "a"}], metrics=[])


def test_bind_timeout_alone_says_how_long_finish_waits(connect, behind, network):
    experiment = start(connect(timeout=3600), "impatient")
    network.down = True
    experiment.run_task(lambda item: "answer")
    time.sleep(0.3)  # so that a write is under way in the background
    with pytest.raises(OpengradeConnectionError, match=r"runs are kept.*resume"):
        experiment.finish(bind_timeout=0.2, poll_interval=0.05)
    network.down = False
    assert [run.output for run in connect().get_runs(experiment.id)] == ["answer"]


def test_an_import_that_breaks_off_leaves_no_dataset(connect, behind, project, network):
    network.fail_after = 8
    with pytest.raises(OpengradeConnectionError):
        connect().save_dataset(dataset(project), [item(str(n) * 300) for n in range(500)])
    with behind.database.write("test") as connection:
        assert connection.exec_driver_sql("DELETE FROM uploads").rowcount > 0
    assert behind.list_datasets(project.id) == []


def test_a_write_whose_reply_is_lost_is_not_doubled(connect, behind, project, network):
    remote, network.lose_replies = connect(timeout=30), True
    experiment = add_experiment(remote, project)
    remote.write_runs(experiment.id, [Run("a")])
    remote.write_spans(project.id, [span("lost reply")])
    remote.append_items(experiment.dataset_id, [item("c")])
    remote.update_experiment(experiment.id, {"status": "completed"})
    remote.set_alias(project.id, "production", experiment.id)
    assert network.requests == 14
    assert behind.get_runs(experiment.id) == [Run("a")]
    assert behind.get_traces(["lost reply"])[0].spans == [span("lost reply")]
    assert [each.n_items for each in behind.list_datasets(project.id)] == [3, 2]
    assert len(behind.alias_history(project.id, "production")) == 1


def test_runs_wait_on_disk_for_a_server_that_stays_down(connect, behind, project, network, home):
    remote, id_, network.down = connect(), add_experiment(behind, project).id, True
    with pytest.raises(OpengradeConnectionError, match=r"Can't reach.*runs are kept in.*resume"):
        remote.write_runs(id_, [Run("a", output="first"), Run("b")])
    tries = network.requests
    with pytest.raises(OpengradeConnectionError):
        remote.write_runs(id_, [Run("a", output="second")])
    with pytest.raises(OpengradeConnectionError, match="traces are kept"):
        remote.write_spans(project.id, [span("kept")])
    assert network.requests == tries + 2 > 3
    assert "*" in (home / ".gitignore").read_text().split()

    network.down = False
    assert {run.item_id: run.output for run in connect().get_runs(id_)} == {
        "a": "second",
        "b": None,
    }
    assert len(behind.get_traces(["kept"])) == 1
    assert list(home.glob("outbox/*/*")) == []


def test_runs_wait_for_a_valid_key_too(connect, behind, project):
    id_ = add_experiment(behind, project).id
    for _ in range(2):
        with pytest.raises(OpengradeAPIError, match=r"OPENGRADE_API_KEY.*401"):
            connect(api_key="revoked").write_runs(id_, [Run("a")])
    assert connect().count_runs(id_) == 1


def test_late_runs_never_change_a_completed_experiment(connect, behind, project, home, caplog):
    id_ = add_experiment(behind, project).id
    with pytest.raises(OpengradeAPIError):
        connect(api_key=None).write_runs(id_, [Run("a", error="Timeout")])
    behind.write_runs(id_, [Run("a", output="resumed on another machine")])
    behind.update_experiment(id_, {"status": "completed"})
    assert connect().get_runs(id_) == behind.get_runs(id_) != [Run("a", error="Timeout")]
    [kept] = home.glob("outbox/*/*.refused")
    assert str(kept) in caplog.text


def test_neither_traces_nor_repeated_tries_pile_up(connect, project, home, monkeypatch):
    monkeypatch.setattr(outbox, "_MAX_FILES", 2)
    remote = connect(api_key=None)
    for name in "abcc":
        for write, record in (remote.write_spans, span(name)), (remote.write_runs, Run(name)):
            with pytest.raises(OpengradeAPIError):
                write(project.id, [record])
    assert len(list(home.glob("outbox/*/*write_spans.json"))) == 1
    assert len(list(home.glob("outbox/*/*write_runs.json"))) == 3


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (httpx.Response(200, text="<html>"), "can't be read"),
        (httpx.Response(404, text="<html>"), "address of an Opengrade server"),
        (httpx.Response(301, headers={"Location": "https://other.example"}), "http and https"),
        (httpx.Response(502), "Can't reach.*Bad Gateway"),
    ],
)
def test_another_kind_of_server_is_explained_without_credentials(home, reply, message):
    secret, transport = "hunter2", httpx.MockTransport(lambda request: reply)
    url = f"http://ann:{secret}@127.0.0.1:9/?token={secret}"
    with pytest.raises((OpengradeAPIError, OpengradeConnectionError), match=message) as raised:
        open_store(url, home=home, api_key=secret, timeout=0, transport=transport).health()
    assert secret not in "".join(traceback.format_exception(raised.value))
