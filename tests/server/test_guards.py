import re

import httpx
import pytest

from opengrade import OpengradeAPIError
from opengrade.server import create_app

CREATE = "/api/v1/ensure_project"
PROJECT = {"name": "p"}
BROWSER = {"Accept": "text/html"}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({}, 200),
        ({"host": "::1"}, 200),
        ({"host": "localhost"}, 200),
        ({"host": "0.0.0.0"}, 401),
        ({"host": "::"}, 401),
        ({"host": ""}, 401),
        ({"host": "evals.example"}, 401),
        ({"require_key": True}, 401),
        ({"allowed_hosts": ["evals.example"]}, 401),
        ({"allowed_hosts": ["evals.example"], "require_key": False}, 200),
    ],
)
def test_keys_are_demanded_of_a_server_that_others_can_reach(connect, options, status):
    assert connect(**options).post(CREATE, json=PROJECT).status_code == status


def test_keys_cannot_be_waived_beyond_loopback(store, connect):
    with pytest.raises(ValueError, match="needs API keys"):
        create_app(store, host="0.0.0.0", require_key=False)
    bound_more_widely = connect("http://192.0.2.1:8000")
    reply = bound_more_widely.post(CREATE, json=PROJECT, headers={"Host": "localhost"})
    assert reply.status_code == 401


def test_only_health_and_signing_in_are_open(connect, store):
    client = connect(host="0.0.0.0")
    for path in ("/", "/experiments", "/openapi.json", "/health/", "/login/x"):
        assert client.get(path, headers=bearer("wrong")).status_code == 401
    for verb, path in [("POST", "/v1/traces"), ("PUT", "/api/v1/uploads/a/0"), ("POST", CREATE)]:
        assert client.request(verb, path, json=PROJECT).status_code == 401
    assert client.get("/health").json() == {"status": "ok"}
    assert client.get("/login").status_code == client.get("/login.css").status_code == 200
    assert store.list_projects() == []


def test_a_key_works_until_it_is_revoked_and_is_never_stored(connect, store):
    client, key = connect(require_key=True), store.create_key("ci")
    assert client.post(CREATE, json=PROJECT, headers=bearer(key)).status_code == 200
    [listed] = store.list_keys()
    assert listed.name == "ci"
    with store.database.read() as connection:
        stored = str(connection.exec_driver_sql("SELECT * FROM api_keys").all())
    assert key.removeprefix(listed.id) not in stored
    with pytest.raises(OpengradeAPIError, match="409"):
        store.create_key("ci")
    store.revoke_key(listed.id)
    assert client.post(CREATE, json=PROJECT, headers=bearer(key)).status_code == 401
    with pytest.raises(OpengradeAPIError, match="404"):
        store.revoke_key("ci")


@pytest.mark.parametrize("name", ["create_key", "list_keys", "close", "database", "__class__"])
def test_only_the_protocols_methods_can_be_called(connect, name):
    assert connect().post(f"/api/v1/{name}", json={"name": "x"}).status_code == 404


def test_a_browser_signs_in_for_pages_only(connect, store):
    client, key = connect(require_key=True), store.create_key("ann")
    sent_away = client.get("/openapi.json?a=1", headers=BROWSER)
    assert sent_away.headers["location"] == "/login?next=%2Fopenapi.json%3Fa%3D1"
    assert client.post("/login", data={"key": "wrong"}).status_code == 401
    signed_in = client.post("/login", data={"key": key, "next": "/openapi.json?a=1"})
    cookie = signed_in.headers["set-cookie"]
    assert signed_in.headers["location"] == "/openapi.json?a=1"
    assert ("HttpOnly" in cookie, "SameSite=lax" in cookie, key in cookie) == (True, True, False)
    assert client.get("/openapi.json").status_code == 200
    assert client.post(CREATE, json=PROJECT).status_code == 401
    client.post("/logout")
    assert client.get("/openapi.json").status_code == 401
    client.post("/login", data={"key": key})
    store.revoke_key("ann")
    assert client.get("/openapi.json").status_code == 401


@pytest.mark.parametrize(
    "wanted", ["//other.example", "/\\other.example", "/\t/other.example", 'https://x/"><b>']
)
def test_signing_in_never_leads_to_another_site(connect, store, wanted):
    client = connect("https://127.0.0.1", require_key=True)
    reply = client.post("/login", data={"key": store.create_key("ann"), "next": wanted})
    assert reply.headers["location"] == "/"
    assert "Secure" in reply.headers["set-cookie"]
    assert "<b>" not in client.get("/login", params={"next": wanted}).text


@pytest.mark.parametrize(
    ("options", "host", "status"),
    [
        ({}, "localhost:8000", 200),
        ({}, "[::1]:8000", 200),
        ({}, "other.example", 400),
        ({}, "localhost.other.example", 400),
        ({}, "other.example@localhost", 400),
        ({}, "localhost/health?", 400),
        ({}, "192.0.2.1", 400),
        ({}, "", 400),
        ({"host": "0.0.0.0"}, "192.0.2.1:8000", 200),
        ({"host": "0.0.0.0"}, "other.example", 400),
        ({"allowed_hosts": ["Evals.example:443"]}, "evals.EXAMPLE", 200),
    ],
)
def test_the_server_answers_only_to_its_own_names(connect, options, host, status):
    assert connect(**options).get("/health", headers={"Host": host}).status_code == status


@pytest.mark.parametrize("name", ["*", "https://evals.example", ""])
def test_an_allowed_host_must_be_a_name(store, name):
    with pytest.raises(ValueError, match="not a host name"):
        create_app(store, allowed_hosts=[name])


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://127.0.0.1:8000"}, 200),
        ({"Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_another_site_cannot_write(connect, store, headers, status):
    assert connect().post(CREATE, json=PROJECT, headers=headers).status_code == status
    assert len(store.list_projects()) == (status == 200)


@pytest.mark.parametrize("path", [CREATE, "/v1/traces"])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_request_past_the_limit_is_refused(connect, path, chunked):
    body = b" " * 1001
    reply = connect(max_request_bytes=1000).post(
        path,
        content=iter([body]) if chunked else body,
        headers={"Content-Type": "application/json"},
    )
    assert (reply.status_code, "1,000 bytes" in reply.json()["detail"]) == (413, True)


def test_every_response_forbids_foreign_and_inline_content(connect):
    client = connect(require_key=True)
    for path in ("/login", "/health", "/refused"):
        headers = client.get(path).headers
        assert "default-src 'none'" in headers["content-security-policy"]
        assert "unsafe" not in headers["content-security-policy"]
        assert headers["x-content-type-options"] == "nosniff"


def test_scripts_are_served_as_javascript_whatever_the_system_calls_them(serve):
    """Windows' registry often says text/plain: https://github.com/python/cpython/issues/88141"""
    url = serve(setup="import mimetypes; mimetypes.add_type('text/plain', '.js')")
    with httpx.Client(base_url=url, follow_redirects=True, timeout=30) as server:
        for script in re.findall(r'<script[^>]* src="(/[^"]+)"', server.get("/").text):
            assert "javascript" in server.get(script).headers["content-type"]


def test_sign_out_ends_that_browsers_session_and_leaves_no_page_in_its_cache(connect, store):
    key = store.create_key("ann")
    laptop, phone = connect(require_key=True), connect(require_key=True)
    for browser in (laptop, phone):
        browser.post("/login", data={"key": key})
    assert laptop.get("/openapi.json").headers["cache-control"] == "no-store"
    old = {"cookie": f"opengrade_session={laptop.cookies['opengrade_session']}"}
    assert laptop.get("/openapi.json", headers=old).status_code == 200
    laptop.post("/logout")
    assert laptop.get("/openapi.json", headers=old).status_code == 401
    assert phone.get("/openapi.json").status_code == 200


def test_a_form_sent_with_a_revoked_key_gets_the_sign_in_page(connect, store):
    client = connect(require_key=True)
    client.post("/login", data={"key": store.create_key("ann")})
    store.revoke_key("ann")
    came_from = {"Referer": "http://127.0.0.1:8000/experiments/1?item=a"}
    reply = client.post("/experiments/1/label", headers=BROWSER | came_from)
    assert (reply.status_code, "Nothing was saved" in reply.text) == (401, True)
    assert 'value="/experiments/1?item=a"' in reply.text
