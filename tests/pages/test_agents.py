"""The pages of an agent's calls and of a whole conversation."""

import opengrade


def ask(question, history):
    if question == "Break it":
        raise ValueError("It broke.")
    with opengrade.span("refund", kind="TOOL", input={"order": "<b>A-1</b>"}) as span:
        span.set_output("Refunded.")
    return f"Reply {len(history) // 2 + 1}"


def test_an_items_page_shows_its_conversation_and_its_calls(og, read, client):
    turns = [
        {"input": "Refund it", "expected_tools": ["refund"]},
        {"input": "Where is it?", "expected_tools": [{"name": "track", "args": {"n": 1}}, "mail"]},
        "Break it",
        "Goodbye",
    ]
    result = og.evaluate(dataset=[{"id": "chat", "turns": turns}], task=ask)
    address = f"/experiments/{result.id}?item=chat_2"
    page = read(address)
    assert (
        "1 Refund it Reply 1 ok 2 Where is it? Reply 2 wrong tool tool_match "
        "3 Break it task error 4 Goodbye not run"
    ) in page
    assert 'differs track(n=1) refund(order="<b>A-1</b>") Refunded. missing mail()' in page
    assert "<b>A-1" not in client.get(address).text
    assert "tool_match 1.000 0.000" in read(f"/experiments/{result.id}").partition("By turn")[2]
    assert "NotRun" in read(f"/experiments/{result.id}?item=chat_4")
