"""The metrics of one run that show the judge the same documents, and so pay for them once.

Those that show it the very same material are asked in one request. All their requests open alike,
with the schema, the system message and the documents, and a run's follow one another on one
thread, so that a provider's prompt cache has the opening by the second.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from opengrade.judge import JudgeSession
from opengrade.judge.failures import Failure
from opengrade.judge.questions import SCORE, Choice, Question, Verdicts
from opengrade.metrics.judged.review import Config, Review, Reviewer, documents
from opengrade.metrics.scorer import Case
from opengrade.models.items import DatasetItemResponse


@dataclass(frozen=True, eq=False)
class Member:
    """A metric on the panel."""

    reviewer: Reviewer
    config: Config
    lacks: Callable[[DatasetItemResponse], str | None]

    @property
    def judge(self) -> tuple[object, object]:
        return self.config.get("model"), self.config.get("temperature")


class _Pending(threading.local):
    """What this thread's last request brought for members whose turn is still to come."""

    def __init__(self) -> None:
        self.outcomes: dict[Member, tuple[Question, Verdicts | Failure]] = {}


class Panel:
    """Asks the questions of its members, who take their turns in the order that they joined."""

    def __init__(self, session: JudgeSession) -> None:
        self._session = session
        self._members: list[Member] = []
        self._pending = _Pending()

    def join(self, member: Member) -> Callable[[Case, Review], Verdicts]:
        """Add a metric, and give the function that gets its verdicts or raises a Failure."""
        self._members.append(member)
        return lambda case, review: self._verdicts(member, case, review)

    def _verdicts(self, member: Member, case: Case, review: Review) -> Verdicts:
        reviews = self._reviews(member, case, review)
        opening, shared = documents(case.documents or []), _all_choices(list(reviews.values()))

        def question(one: Review) -> Question:
            asked = one.question_on_documents(member.config, opening)
            return asked if shared.keys() <= one.choices.keys() else replace(asked, shared=shared)

        own = question(review)
        asked_before, outcome = self._pending.outcomes.pop(member, (None, None))
        if outcome is None or asked_before != own:
            group = _asked_together(member, reviews)
            questions = [question(reviews[one]) for one in group]
            outcome, *others = self._session.ask_together(
                questions, lambda places: question(_joined([reviews[group[n]] for n in places]))
            )
            for other, asked, brought in zip(group[1:], questions[1:], others, strict=True):
                self._pending.outcomes[other] = asked, brought
        if isinstance(outcome, Failure):
            raise outcome
        return outcome

    def _reviews(self, member: Member, case: Case, own: Review) -> dict[Member, Review]:
        """What each member with the same judge asks about a case. A grade is asked alone."""
        if SCORE in own.choices:
            return {member: own}
        reviews = {}
        for other in self._members:
            if other is member:
                reviews[other] = own
            elif other.judge == member.judge and not other.lacks(case.item):
                with suppress(Exception):  # It is that metric's error, in its own turn.
                    review = other.reviewer(case, other.config)
                    if isinstance(review, Review) and SCORE not in review.choices:
                        reviews[other] = review
        return reviews


def _asked_together(member: Member, reviews: dict[Member, Review]) -> list[Member]:
    """A member, and those after it that show the judge the very same material.

    So no metric's request holds anything that the metric would not be shown alone.
    """
    members, own = list(reviews), reviews[member]
    group, labels = [member], set(own.choices)
    for other in members[members.index(member) + 1 :]:
        if reviews[other].pieces == own.pieces and labels.isdisjoint(reviews[other].choices):
            group.append(other)
            labels.update(reviews[other].choices)
    return group


def _joined(reviews: Sequence[Review]) -> Review:
    """One review that asks for the verdicts of all. Their order doesn't change it."""
    ordered = sorted(reviews, key=lambda review: list(review.choices))
    task = "\n\nAlso, and apart from that:\n".join(review.task for review in ordered)
    return replace(ordered[0], task=task, choices=_all_choices(ordered))


def _all_choices(reviews: Sequence[Review]) -> dict[str, tuple[Choice, ...]]:
    choices: dict[str, tuple[Choice, ...]] = {}
    for review in reviews:
        for label, allowed in review.choices.items():
            choices[label] = tuple(dict.fromkeys((*choices.get(label, ()), *allowed)))
    return choices
