"""Ollama's own chat and generate APIs."""

from opengrade.integrations.wire.formats.openai import add_message, read_messages
from opengrade.integrations.wire.formats.parts import (
    ChatFormat,
    Draft,
    Json,
    count,
    joined,
    mapping,
    system_message,
)
from opengrade.tracing.record import Message, ModelCall


def _generate_prompt(body: Json) -> list[Message]:
    return [
        *system_message(joined([body.get("system")])),
        Message("user", joined([body["prompt"]])),
    ]


def _read_reply(events: list[Json], call: ModelCall) -> bool:
    draft, has_ended = Draft(), False
    for event in events:
        message = mapping(event.get("message"))
        add_message(draft, message)
        draft.add_text(event.get("response"))
        draft.add_thought(message.get("thinking") or event.get("thinking"))
        if event.get("done") is True:
            has_ended = True
            call.prompt_tokens = count(event.get("prompt_eval_count"))
            call.completion_tokens = count(event.get("eval_count"))
    call.reply = draft.as_reply()
    return has_ended


CHAT = ChatFormat(("messages",), lambda body: read_messages(body["messages"]), _read_reply)
GENERATE = ChatFormat(
    ("prompt", "system", "suffix", "images", "context"), _generate_prompt, _read_reply
)
