"""What the other runs of an experiment say of a run's documents, in whatever order they came."""

from functools import cache

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.prompts import PromptTemplate

import opengrade
from opengrade import Opengrade
from tests.evidence.helpdesk import PAGES, ROWS, Search, ask

TEMPLATE = "You answer customers' questions, from these pages and nothing else.\n{}\nQuestion: {}"
REFUSAL = "Sorry, the help pages are silent about that."


@pytest.fixture(params=[1, -1], ids=["forward", "backward"])
def run_all(request):
    """Evaluates in one order, checks the store against the result, and gives it in ROWS' order."""

    def run(app, rows=ROWS, og=None, **options):
        og = og or Opengrade()
        options.setdefault("metrics", ["hit@3"])
        result = og.evaluate(dataset=rows[:: request.param], task=app, **options)
        stored = og.get_experiment(result)
        assert [(ids(r), r.scores, r.diagnosis) for r in stored.items] == [
            (ids(r), r.scores, r.diagnosis) for r in result.items
        ]
        return result, result.items[:: request.param]

    return run


def ids(run):
    return None if run.documents is None else [document["id"] for document in run.documents]


def said(result):
    return " ".join(str(result.summary()).split())


def answer(question, texts):
    return ask(TEMPLATE.format("\n".join(texts), question), f"The pages say this of {question}.")


def search(question):
    return [page.page_content for page in Search().invoke(question)]


def always_cached_for_gifts(item):
    """The page on gifts is only ever found beside the one on refunds."""
    if "gifts" in item.input:
        return answer(item.input, [PAGES["gifts"]])
    found = search(item.input.replace("refunds", "refunds gifts"))
    return answer(item.input, found[:1])


@pytest.mark.parametrize("capture_content", [True, False])
def test_a_text_that_only_another_run_found_counts(run_all, home, capture_content):
    og = Opengrade(capture_content=capture_content)
    _, runs = run_all(always_cached_for_gifts, og=og, max_concurrency=2)
    assert [ids(run) for run in runs] == [[id_] for id_ in PAGES]
    og.flush()
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert capture_content or (b"customers" not in stored and b"Vouchers" not in stored)


def test_a_cached_text_joins_those_of_the_runs_own_search_in_the_prompts_order(run_all):
    def app(item):
        cached = [PAGES["gifts"]] if "refunds" in item.input else []
        return answer(item.input, cached + search(item.input))

    assert ids(run_all(app)[1][0]) == ["gifts", "refunds"]


@pytest.mark.parametrize("capture_content", [True, False])
def test_a_resumed_experiment_settles_as_one_that_never_stopped(capture_content):
    og = Opengrade(capture_content=capture_content)

    def crashing(item):
        return 1 / 0 if "refunds" in item.input else always_cached_for_gifts(item)

    options = {"dataset": ROWS, "name": "desk", "metrics": ["hit@3"]}
    assert og.evaluate(task=crashing, **options).items[3].documents is None
    resumed = og.evaluate(task=always_cached_for_gifts, resume=True, **options)
    assert [ids(run) for run in resumed.items] == [[id_] for id_ in PAGES]
    assert resumed.metrics == og.get_experiment(resumed).metrics == {"hit@3": 1}


def test_a_users_metric_is_given_the_settled_documents(run_all):
    def count(sample):
        return len(sample.documents)

    assert run_all(always_cached_for_gifts, metrics=[count])[0].metrics == {"count": 1}


def test_a_passage_that_no_search_explains_is_unknown(run_all):
    def app(item):
        return answer(item.input, [PAGES["gifts"]] if "gifts" in item.input else search(item.input))

    result, runs = run_all(app, metrics=["hit@3", "context_overlap"])
    assert runs[3].documents is None
    assert runs[3].metric_errors.keys() == {"hit@3"}  # context_overlap reads the prompt
    assert result.metrics["hit@3"] == 1
    assert "On 1 of 4 items, the documents are unknown: no search was seen" in said(result)


CHAT = PromptTemplate.from_template("You are a cheerful assistant who likes small talk. {question}")


@pytest.mark.parametrize(
    "skip",
    [
        lambda question: answer(question, []),
        lambda question: ask(f"Be kind. {question}"),
        lambda question: (CHAT | FakeListChatModel(responses=["Hello."])).invoke(question).content,
    ],
    ids=["same wording", "no passage", "template"],
)
def test_a_run_that_plainly_used_no_documents_is_a_real_zero(run_all, skip):
    def app(item):
        return skip(item.input) if "gifts" in item.input else answer(item.input, search(item.input))

    result, runs = run_all(app)
    assert (ids(runs[3]), runs[3].diagnosis) == ([], "not_retrieved")
    assert result.metrics["hit@3"] == 0.75


def test_a_run_that_called_no_model_used_no_documents(run_all):
    def app(item):
        found = search(item.input)
        is_refused = "gifts" in item.input or "warranty" in item.input
        return REFUSAL if is_refused else answer(item.input, found)

    result, runs = run_all(app)
    assert [(ids(run), run.diagnosis) for run in runs[2:]] == [([], "dropped")] * 2
    assert result.metrics["hit@3"] == 0.5


def test_an_answer_from_a_cache_is_unknown(og):
    cached = cache(lambda question: answer(question, search(question)))
    result = og.evaluate(
        dataset=ROWS, task=lambda item: cached(item.input), metrics=["hit@3"], repeats=2
    )
    assert result.metrics["hit@3"] == 1
    assert all("cache" in run.metric_errors["hit@3"] for run in result.items if run.repeat)


def graded(item, reworded=()):
    (text,) = search(item.input)
    verdict = "nein" if "gifts" in item.input else "ja"
    if ask(f"Passt das?\n{text}\n{item.input}", verdict) == "nein":
        return REFUSAL
    reply = answer(item.input, [text])
    return reply[::-1] if any(word in item.input for word in reworded) else reply


def test_the_step_that_answered_elsewhere_answers_here_and_a_grader_never_does(run_all):
    _, runs = run_all(lambda item: graded(item, ["shipping"]))
    assert [ids(run) for run in runs] == [["refunds"], ["shipping"], ["warranty"], []]


def test_with_no_run_to_learn_from_the_error_shows_what_to_declare(run_all):
    result, runs = run_all(lambda item: graded(item, PAGES))
    assert all("answer_step=" in run.metric_errors["hit@3"] for run in runs)
    assert "answer_step=" in said(result)
    assert not result.check({"hit@3": {"min": 0.1}}).passed


def test_a_declared_answer_step_settles_it(og):
    @og.trace
    def write(question, texts):
        return answer(question, texts)[::-1]

    def app(item):
        found = search(item.input)
        is_rejected = ask(found[0], "nein" if "gifts" in item.input else "ja") == "nein"
        return REFUSAL if is_rejected else write(item.input, found)

    result = og.evaluate(dataset=ROWS, task=opengrade.adapt(app, answer_step="write"))
    assert [ids(run) for run in result.items] == [["refunds"], ["shipping"], ["warranty"], []]


def test_the_summary_says_that_no_text_reached_the_prompt(og):
    def app(item):
        return answer(item.input, [text[::-1] for text in search(item.input)])

    summary = said(og.evaluate(dataset=ROWS, task=app, metrics=["hit@3"]))
    assert "On 4 of 4 items, the answer prompt held none of the retrieved texts" in summary
    assert "set_retrieval_documents" in summary


def test_scores_from_unseen_prompts_do_not_pair_with_those_from_seen_ones(og):
    def evaluate(app):
        return og.evaluate(dataset=ROWS, task=app, metrics=["hit@3", "latency"])

    seen = evaluate(lambda item: answer(item.input, search(item.input)))
    unseen = evaluate(lambda item: search(item.input)[0])
    assert unseen.metrics["hit@3"] == 1
    assert "prompt was not seen" in said(unseen)
    assert "prompt was not seen" not in said(seen)
    assert {row.evaluator_name for row in og.compare(unseen, seen).config_mismatches} == {"hit@3"}
    assert not og.compare(unseen, evaluate(lambda item: search(item.input)[0])).config_mismatches


def test_a_stored_run_keeps_its_answer_prompt_but_not_a_second_copy_of_its_documents(og):
    result = og.evaluate(dataset=ROWS, task=always_cached_for_gifts, metrics=[])
    runs = og.runtime.store.get_runs(result.experiment.id)
    prompts = {TEMPLATE.format(text, f"Tell me about {id_}") for id_, text in PAGES.items()}
    assert {prompt for run in runs for prompt in run.prompts()} == prompts
    assert not any(text in repr(run.evidence) for run in runs for text in PAGES.values())


def test_scoring_again_gives_the_same_errors_and_scores(og):
    result = og.evaluate(dataset=ROWS, task=lambda item: graded(item, PAGES), metrics=[])
    og.evaluate_experiment(result.experiment.id, ["hit@3"], verbose=0)
    assert all("answer_step=" in r.metric_errors["hit@3"] for r in og.get_experiment(result).items)


def test_a_users_metric_is_an_error_on_unknown_documents_only_if_it_needs_them(og):
    def count(sample):
        return len(sample.documents)

    def length(sample):
        return len(sample.output)

    result = og.evaluate(dataset=ROWS, task=lambda i: graded(i, PAGES), metrics=[count, length])
    assert all("answer_step=" in run.metric_errors["count"] for run in result.items)
    assert all(run.scores["length"] for run in result.items)
