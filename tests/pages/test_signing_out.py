from opengrade.server import create_app


def test_back_shows_no_page_after_sign_out(page, server, store, og):
    og.evaluate(dataset=[{"input": "Why?"}], task=str, metrics=[], name="confidential")
    switch, _ = server
    switch.app = create_app(store, require_key=True)
    page.goto("/")
    page.get_by_label("API key").fill(store.create_key("ann"))
    page.get_by_role("button", name="Sign in").click()
    page.get_by_text("confidential").first.wait_for()
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("API key").wait_for()
    page.go_back()
    page.get_by_label("API key").wait_for()
    assert "confidential" not in page.content()
