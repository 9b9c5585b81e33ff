"""The one shape that every metric takes before it is run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from opengrade.metrics.paths import Contested
from opengrade.models.items import DatasetItemResponse, gold_quotes
from opengrade.models.scores import MetricSpec
from opengrade.models.traces import Span

Pace = Literal["instant", "blocking", "remote"]


@dataclass(slots=True)
class Case:
    """One successful run, as all of its scorers see it.

    Users' functions never get it. Each call gets a frozen `Sample` with its own copies, so that one
    metric can't change what the next one reads.
    """

    item: DatasetItemResponse
    output: Any
    """As it is stored, so that a live score and a later one agree."""
    documents: list[dict[str, Any]] | None
    """None if no run showed retrieval, or with `unknown_documents`; [] if this one used none."""
    context: dict[str, Any]
    trace_id: str | None = None
    repeat: int = 0
    id_conflict: str | None = None
    """Why the documents' ids can't be trusted. A metric that needs them is an ERROR with this."""
    spans: Callable[[], list[Span]] = list
    """Loads the run's spans."""
    returned: Any = None
    """What users' functions get: the task's own object while it lives, else `output`."""
    memo: Any = None
    """What the retrieval metrics worked out from `documents`, so that they do it once."""
    flat: dict[str, Any] | None = None
    """The run as other libraries' metrics see it, also made once."""
    prompts: Callable[[], list[str]] = list
    """Gives the answer prompts, where they were seen and stored, also if `documents` is None."""
    drafts: Sequence[str] = ()
    """What the app's own models said earlier in the run, where a prompt repeats it."""
    unknown_text: str | None = None
    """Why a document's text can't be told. A metric that reads texts is an ERROR with this."""
    documents_source: str | None = None
    """See `Run.documents_source`."""
    unknown_documents: str | None = None
    """Why the documents can't be told. A metric that needs them is an ERROR with this."""
    contested_ids: Contested | None = None
    """The experiment's, for matching gold ids that are paths."""
    fields_read: set[str] | None = None
    """If set, gets the names of the fields of its `Sample` that a user's function reads."""
    altered: set[str] | None = None
    """The parts that were stored with a credential hidden. A metric that reads one is an ERROR."""


@dataclass(frozen=True, slots=True)
class Scorer:
    """A metric that is ready to run: built in, a user's function, or another library's object."""

    spec: MetricSpec
    score: Callable[[Case], Any]
    """Returns what a metric function may, or `Several`, or an awaitable of either."""
    pace: Pace = "instant"
    """`instant` is our own arithmetic, `blocking` is users' code, `remote` waits for a judge."""
    lacks: Callable[[DatasetItemResponse], str | None] = lambda item: None
    """The column that this item would need in order to be scored, if it lacks one."""
    reads_documents: bool = False
    """Whether the score must be made again if the documents' ids are settled differently."""
    check: Callable[[Case], object] | None = None
    """Raises, without scoring, if this run lacks an argument that the metric asks for."""
    is_mapped: bool = False
    """Whether a key mapping says where its answer is, so that the run's own may be empty."""
    prompts_suffice: Callable[[DatasetItemResponse], bool] = lambda item: False
    """Whether this item can be scored from the answer prompts, with no list of documents."""

    @property
    def needs_documents(self) -> bool:
        """Whether it has no score without documents. A user's function may never look at them."""
        is_users = self.spec.kind == "custom" and self.spec.aspect != "retrieval"
        return self.reads_documents and not is_users

    @property
    def needs_texts(self) -> bool:
        """Whether it reads the documents' texts whatever the gold, as no ranking metric does."""
        is_ranking = self.spec.aspect == "retrieval" and self.pace != "remote"
        return self.needs_documents and not is_ranking

    def parts_read(self, item: DatasetItemResponse) -> set[str]:
        """What a built-in metric reads of this item and its run, as `models.scrubbed.Part`s."""
        if self.spec.is_budget:
            return set()
        if self.spec.aspect == "retrieval" and self.pace != "remote":
            return {"gold", "texts"} if gold_quotes(item) else {"gold"}
        parts = {"output"} if self.spec.aspect == "answer" else set()
        if self.lacks(DatasetItemResponse(id=item.id, input=item.input)):  # it needs gold
            parts |= {"expected", "gold"}
        if self.reads_documents:
            parts |= {"texts", "passages"}
        if self.pace == "remote" or self.reads_documents or self.spec.aspect == "tools":
            parts.add("context")  # which holds the tool calls, and a turn's history
        return parts | {"input", "expected"} if self.pace == "remote" else parts


class Several(dict[str, Any]):
    """Results that a scorer names itself, as Opik's metrics do. Each is a metric of its own."""
