"""Choosing documents from records that are written by hand, as any framework might write them."""

import html
import json
import random
import string

import pytest

from opengrade.evidence.observe import Declared, observe, observe_steps
from opengrade.models.documents import Document
from opengrade.tracing.record import Message, ModelCall, RunRecord, Step

A = Document("a", 'Refunds are paid within 30 days,\n\tto the "original" card & nowhere else.')
B = Document("b", "Standard shipping takes five days, and café orders above 50 € go free.")
C = Document("c", "The laptop warranty lasts two years; C:\\new\\table holds the receipts.")


class Script:
    def __init__(self, question="What do you know?"):
        self.record = RunRecord()
        self.root = Step(self.record, None, "CHAIN", "root")
        self.root.input = question

    def found(self, documents, name="search", kind="RETRIEVER", query="q?"):
        step = self.root.child(kind, name)
        step.documents = list(documents)
        step.query = query if kind == "RETRIEVER" else None
        step.end()
        return self

    def kept(self, documents, name="filter"):
        return self.found(documents, name, "CHAIN")

    def asked(self, prompt, reply="It is as the documents say."):
        step = self.root.child("LLM", "model")
        step.call = ModelCall([Message("user", prompt)], Message("assistant", reply))
        step.end()
        return self

    def seen(self, output="It is as the documents say."):
        self.root.output = output
        return observe(self.record)

    def ids(self, *output):
        return [document.id for document in self.seen(*output).documents]


def texts(*documents):
    return "\n\n".join(document.text for document in documents)


def prose(rng, words):
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=5)) for _ in range(words))


def test_no_retrieval_is_not_an_empty_one():
    assert Script().asked("Hello").seen().documents is None
    assert Script().found([]).asked("Hello").seen().documents == []


def test_explicit_documents_and_query_win():
    script = Script().found([A, B]).asked(texts(A, B))
    script.record.documents, script.record.search_query = [B], "mine"
    seen = script.seen()
    assert (seen.documents, seen.source, seen.search_query) == ([B], "explicit", "mine")
    assert [stage.documents for stage in seen.stages] == [[A, B]]


@pytest.mark.parametrize(
    "render",
    [
        repr,
        ascii,
        json.dumps,
        html.escape,
        str.upper,
        lambda text: json.dumps(json.dumps(text)),
        lambda text: " ".join(text.split()),
        lambda text: text[:35] + "...",
        lambda text: text[12:],
    ],
)
def test_a_document_is_found_however_the_prompt_writes_it(render):
    prompt = "".join(render(document.text) for document in (C, B, A))
    other = Document("d", "This one was filtered out before the prompt was written.")
    assert Script().found([A, other, B, C]).asked(prompt).ids() == ["c", "b", "a"]


@pytest.mark.parametrize("cut", [None, 16])
def test_chinese_needs_no_spaces(cut):
    river = Document("river", "长江是中国最长的河流，全长六千三百多公里，流经十一个省。")
    hill = Document("hill", "泰山位于山东省中部，主峰玉皇顶海拔一千五百多米。")
    city = Document("city", "北京是中国的首都，也是历史悠久的文化名城之一。")
    prompt = f"根据以下内容{city.text[:cut]}{river.text[:cut]}回答问题"
    assert Script().found([river, hill, city]).asked(prompt).ids() == ["city", "river"]


@pytest.mark.parametrize("seed", range(5))
def test_a_long_list_with_repeated_and_contained_texts_comes_back_as_it_was(seed):
    rng = random.Random(seed)
    pool = [prose(rng, rng.randint(1, 30)) for _ in range(500)]
    pool += [text[: rng.randint(1, len(text))] for text in pool[:200]] + ["", "?"]
    documents = [Document(str(n), rng.choice(pool)) for n in range(1000)]
    script = Script(pool[0]).found(documents).asked(f"{texts(*documents)}\nQuestion: {pool[0]}")
    assert script.seen().documents == documents


@pytest.mark.parametrize("seed", range(20))
def test_any_selection_in_any_order_is_read_from_the_prompt(seed):
    rng = random.Random(seed)
    header = prose(rng, rng.choice([0, 12]))
    pool = [f"{header} {prose(rng, rng.randint(3, 40))}" for _ in range(60)]
    pool += [f"{text} {prose(rng, 4)}" for text in pool[:20]]
    documents = [Document(str(n), text) for n, text in enumerate(pool)]
    shown = rng.sample(documents, rng.randint(1, 40))
    assert Script().found(documents).asked(texts(*shown)).seen().documents == shown


def test_overlapping_chunks_that_are_cut_short_are_told_apart():
    text = prose(random.Random(0), 200)
    chunks = [Document(str(n), text[n * 180 : n * 180 + 300]) for n in range(5)]
    prompt = "\n".join(chunks[n].text[:90] for n in (3, 1))
    assert Script().found(chunks).asked(prompt).ids() == ["3", "1"]


@pytest.mark.parametrize("question", [B.text, f"Is it true that {B.text[:55]}?"])
def test_a_question_that_quotes_a_dropped_document_does_not_bring_it_back(question):
    assert Script(question).found([A, B]).asked(f"{A.text}\nQ: {question}").ids() == ["a"]


def test_an_earlier_answer_that_quotes_a_dropped_document_does_not_bring_it_back():
    chat = {"question": "And?", "history": [{"role": "assistant", "content": B.text}]}
    assert Script(chat).found([B, A]).asked(f"{B.text}\n{A.text}\nAnd?").ids() == ["a"]


def test_a_title_above_one_chunk_is_not_the_chunk_that_starts_with_it():
    title = "The complete guide to returning what you ordered online"
    first = Document("first", f"{title}. It has nine parts.")
    second = Document("second", A.text, metadata={"title": title})
    assert Script().found([first, second]).asked(f"{title}\n{A.text}").ids() == ["second"]


def test_very_short_documents_are_not_found_inside_words_or_the_question():
    cities = [Document(name, name) for name in ("Rome", "text", "Oslo", "doc 1", "doc 10")]
    script = Script("Is it Oslo?").found(cities)
    assert script.asked("Context: doc 10, Rome\nIs it Oslo?").ids() == ["doc 10", "Rome"]


def test_a_document_that_two_hops_found_counts_once():
    script = Script().found([A, B], query="one").found([B, C], query="two")
    seen = script.asked(texts(A, B, B, C)).seen()
    assert (seen.documents, seen.search_query) == ([A, B, C], "one")


def test_an_excerpt_or_a_summary_inherits_the_identity_of_its_document():
    original = object()
    whole = Document("a", A.text, 0.5, {"page": 1}, "file", original)
    other = Document("b", B.text, 0.4, {"page": 2})
    excerpt, summary = (
        Document(None, A.text[:32]),
        Document(None, "Post is quick.", None, {"page": 2}),
    )
    script = Script().found([whole, other]).kept([summary, excerpt]).asked(texts(summary, excerpt))
    first, second = script.seen().documents
    assert (first.id, first.text) == ("b", "Post is quick.")
    assert (second.id, second.source_id, second.metadata) == ("a", "file", {"page": 1})
    assert second._original is original


def test_equal_texts_from_two_sources_keep_their_own():
    one, two = (Document(None, A.text, None, {"source": name}) for name in "12")
    copy = Document(None, A.text, None, {"source": "2"})
    [document] = Script().found([one, two]).kept([copy]).asked(A.text).seen().documents
    assert document.metadata == {"source": "2"}


def test_documents_pasted_into_one_are_still_themselves():
    script = Script().found([A, B, C]).kept([Document(None, texts(B, A))])
    assert script.asked(texts(B, A)).ids() == ["b", "a"]


@pytest.mark.parametrize(
    "verdict",
    [
        "no",
        "nein",
        "No, it is about something else.",
        '{"relevant": false, "reason": "Off topic."}',
    ],
)
def test_a_grader_that_rejects_everything_is_not_the_answer(verdict):
    def graded():
        return Script().found([A, B]).asked(A.text, verdict).asked(B.text, verdict)

    assert graded().asked("No context. Answer anyway.").ids() == []
    assert graded().seen("Sorry, I found nothing about that.").source == "unknown_answer_call"


@pytest.mark.parametrize("verdict", ["yes", "Grounded: it is as the documents say. Well done."])
def test_a_guard_that_sees_more_documents_is_not_the_answer(verdict):
    assert Script().found([A, B]).asked(A.text).asked(texts(A, B), verdict).ids() == ["a"]


LONG = "No, refunds take up to thirty days [1] and always go back to the original card."


@pytest.mark.parametrize(
    ("reply", "output"),
    [
        (LONG, f"Answer: {LONG}\n\nSources: a"),
        (f"<think>Hm. {B.text}</think>{LONG}", LONG),
        (json.dumps({"text": LONG, "sure": True}), f"{LONG} (sure)"),
        (LONG, {"antwort": LONG, "grade": "no"}),
        (f"Thought: I know it now.\nAnswer: {LONG}", LONG),
        ("Thought: I know it now.\nFinal Answer: 42", "42"),
        ("No.", "no"),
        ("No", {"antwort": "No"}),
        ('{"answer": "No", "confidence": 0.9}', "No"),
        ("", ""),
    ],
)
def test_a_reply_that_became_the_output_marks_the_answer_call(reply, output):
    script = Script().found([A, B, C]).asked(B.text, "yes").asked(A.text, reply)
    assert script.asked(C.text, "fine").ids(output) == ["a"]


@pytest.mark.parametrize(
    ("reply", "output"),
    [
        (LONG, LONG.replace("[1]", "(see the refund policy)")),
        ("No", "I found: No"),
        ("no", "Sorry, there is no page about that."),
        ("no", {"answer": "Sorry, I can't say.", "grade": "no"}),
        (LONG, None),
    ],
)
def test_without_such_a_reply_the_documents_are_unknown_and_never_the_last_list(reply, output):
    seen = Script().found([A, B]).asked(A.text, reply).seen(output)
    assert (seen.documents, seen.source) == (None, "unknown_answer_call")
    assert [stage.documents for stage in seen.stages] == [[A, B]]


def test_replies_that_were_pasted_together_all_count():
    one, two = "Refunds take a month or less.", "The warranty is two years."
    script = Script().found([A, B, C]).asked(A.text, one).asked(B.text, "no").asked(C.text, two)
    assert script.ids(f"1. {one} 2. {two}") == ["a", "c"]


def test_an_app_that_returns_documents_gets_those_whatever_models_it_called():
    script = Script().found([A, B]).asked(A.text, "no").asked(B.text, "yes")
    assert script.ids([B.as_dict()]) == ["b"]
    assert script.ids({"question": "What do you know?", "kept": [B.as_dict()]}) == ["b"]
    assert script.ids([]) == []


def test_the_prompt_at_which_a_run_stopped_is_its_answer_prompt():
    script = Script().found([A, B]).asked(texts(A, B), "yes").asked(B.text)
    script.record.steps[-1].call.reply, script.record.steps[-1].answers = None, True
    assert script.ids(None) == ["b"]


def test_a_call_whose_prompt_was_not_recorded_is_no_empty_prompt():
    script = Script().found([A, B]).asked("[withheld]")
    script.record.steps[-1].call.messages = []
    assert (script.seen().documents, script.seen().source) == ([A, B], "last_list")


def test_with_no_search_the_query_is_the_last_text_embedded_before_the_answer():
    script = Script()
    for text in ("first", "second"):
        script.root.child("EMBEDDING", "embed").query = text
    script.asked("Answer.").root.child("EMBEDDING", "embed").query = "the answer, for a cache"
    assert script.seen().search_query == "second"


def test_reading_changes_no_step():
    script = Script().found([A, B]).kept([Document(None, A.text)]).asked(A.text).asked(B.text, "ok")
    before = [dict(vars(step)) for step in script.record.steps]
    observe_steps(script.record.steps, Declared(answer_step="model"))
    assert [vars(step) for step in script.record.steps] == before


def test_notes_bring_their_documents_in_the_order_of_the_ranking():
    script = Script().found([A, B, C])
    script.asked(C.text, "Laptops have 24 months.").asked(B.text, "NO_OUTPUT").asked(
        A.text, "Refunds take a month."
    )
    assert script.asked(
        "Notes:\nLaptops have 24 months.\nRefunds take a month.\nAnswer."
    ).ids() == ["a", "c"]


def test_an_extractor_passes_on_only_what_it_quotes():
    assert Script().found([A, B]).asked(texts(A, B), B.text).asked(B.text).ids() == ["b"]


def test_a_rewriter_does_not_pass_on_the_documents_that_it_saw():
    better = "how long does the laptop warranty last"
    script = Script().found([A]).asked(A.text, better).found([C], query=better)
    seen = script.asked(f"{C.text}\n{better}").seen()
    assert (seen.documents, seen.search_query) == ([C], better)


def test_documents_that_the_app_reworded_are_not_in_the_prompt():
    seen = Script().found([A, B]).asked("Erstattungen dauern 30 Tage.").seen()
    assert (seen.documents, seen.source) == ([], "prompt")


def test_a_short_reply_is_never_taken_as_quoted():
    assert Script().found([A, B]).asked(A.text, "yes").asked(f"yes {B.text}").ids() == ["b"]


def test_stages_are_named_for_their_steps_without_repeats_or_what_came_after():
    script = Script().found([A], "dense").found([B, C], "sparse").kept([B, A], "rerank")
    script.kept([B, A], "pass on").kept([B], "cut").asked(B.text).kept([], "cite")
    seen = script.seen()
    assert [(stage.name, stage.documents) for stage in seen.stages] == [
        ("dense + sparse", [A, B, C]),
        ("rerank", [B, A]),
    ]
    assert seen.final_step == "cut"


def test_usage_is_summed_once():
    script = Script()
    outer = script.root.child("LLM", "mine")
    outer.attributes = {"llm.token_count.prompt": 7, "llm.cost": 0.25}
    outer.child("LLM", "inner").call = ModelCall([], prompt_tokens=7, completion_tokens=3)
    script.root.child("LLM", "other").attributes = {"gen_ai.usage.input_tokens": 5}
    script.root.child("TOOL", "calculator").end("ValueError: no")
    assert script.seen().context == {
        "prompt_tokens": 12,
        "completion_tokens": 3,
        "total_tokens": 10,
        "cost_usd": 0.25,
        "tool_calls": [
            {"name": "calculator", "success": False, "arguments": {}, "error": "ValueError: no"}
        ],
    }


def test_tokens_that_only_some_calls_report_are_unknown():
    script = Script().asked("one")
    script.record.steps[-1].call.prompt_tokens = 7
    assert script.seen().context == {"prompt_tokens": 7}
    assert script.asked("two").seen().context == {}


def test_a_named_answer_step_answers_though_its_reply_is_not_in_the_output():
    script = Script().found([A, B]).asked(A.text, "A first draft.")
    script.record.steps[-1].name = "draft"
    steps = script.asked(texts(A, B), "fine").record.steps
    assert observe_steps(steps, Declared(output="Reworded.", answer_step="draft")).documents == [A]
    assert observe_steps(steps, Declared(output="Sorry.", answer_step="other")).documents == []


def test_a_parent_that_was_looked_up_does_not_take_its_childs_id():
    child = Document("a#0", A.text[:32], metadata={"parent": "a"})
    parent = Document(None, A.text, metadata={"source": "a"})
    assert Script().found([child]).kept([parent]).asked(A.text).seen().documents == [parent]


def test_a_model_that_always_says_the_same_still_has_one_answer_call():
    script = Script().found([A, B]).asked(A.text, "yes").asked(B.text, "yes").kept([A])
    assert script.asked(A.text, "yes").ids("yes") == ["a"]
    assert script.asked("Is 'yes' polite?", "yes").seen("yes").source == "unknown_answer_call"


def test_a_translated_answer_keeps_the_documents_of_the_original():
    reply = "It is free above fifty euros."
    script = Script("Is it free?").found([A, B, C]).asked(f"{texts(A, B)} Is it free?", reply)
    assert script.asked(f"In German: {reply}", "So ist es.").ids("So ist es.") == ["a", "b"]


def test_a_guard_that_says_the_same_word_as_the_answer_is_not_the_answer():
    script = Script().found([A, B]).asked(A.text, "Yes")
    assert script.asked(f"Is it grounded? {texts(A, B)}\nAnswer: Yes", "yes").ids("Yes") == ["a"]


def test_a_text_found_with_and_without_an_id_has_the_id():
    bare = Document(None, A.text)
    assert Script().found([bare]).found([A, B]).kept([bare, B]).ids(None) == ["a", "b"]
    assert Script().found([A]).found([bare]).asked(A.text).ids() == ["a"]


def test_an_output_that_repeats_the_query_was_not_written_by_the_rewriter():
    query = "are refunds paid within one week"
    script = Script().asked("Rewrite it.", query).found([A, B], query=query).asked(A.text, "No")
    assert script.seen(f"Searched for: {query}\nAnswer: No").documents is None


def test_a_heading_is_not_found_inside_a_chunk_that_was_cut_short():
    heading = Document("h", "= Standard shipping =")
    body = Document(
        "s", "Abroad we offer only standard shipping, which takes a week, by sea or air."
    )
    assert Script().found([body, heading]).asked(body.text[:62]).ids() == ["s"]
    assert Script().found([heading, body]).asked(body.text[:62] + heading.text).ids() == ["s", "h"]


def test_a_chance_letter_after_a_cut_does_not_hide_the_next_chunks_opening():
    overlap = prose(random.Random(1), 20)
    before = Document("before", f"It opens like this. t{overlap}")
    after = Document("after", f"t{overlap} and it goes on from there.")
    cut = Document("cut", "The staff took a long look at both games.")
    prompt = f"{cut.text[:32]}\n{after.text[:100]}"
    assert Script().found([cut, before, after]).asked(prompt).ids() == ["cut", "after"]
