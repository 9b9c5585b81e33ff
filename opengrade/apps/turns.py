"""Giving a turn of a conversation to an app that takes no history."""

from dataclasses import replace
from typing import Any

from opengrade.integrations.calling import HistoryError, announce
from opengrade.integrations.conversation import current_conversation, without_history
from opengrade.integrations.target import Target
from opengrade.models.items import DatasetItemResponse


def taking_turns(target: Target) -> Target:
    """Let a framework's app get a turn's question alone, since it may remember by itself.

    A fixed history is part of its item, and an app that can't take one is still refused.
    """

    def fitted(item: DatasetItemResponse) -> DatasetItemResponse:
        if current_conversation.get() is None:
            return item
        try:
            target.check(item)
        except HistoryError:
            announce(
                f"{target.name} shows no input for a history, so each turn got its question alone. "
                "To pass the earlier turns, use opengrade.adapt(app, input=lambda item: ...)."
            )
            return without_history(item)
        return item

    def call(item: DatasetItemResponse) -> Any:
        return target.call(fitted(item))

    def check(item: DatasetItemResponse) -> None:
        target.check(fitted(item))

    return replace(target, call=call, check=check)
