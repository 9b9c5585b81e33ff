"""The documents of a function whose search is not seen, or whose threads are not."""

import threading

import pytest

import opengrade
from tests.evidence.helpdesk import PAGES, ROWS, Search, ask


def hits_for(question):
    return [{"id": id_, "text": text} for id_, text in PAGES.items() if id_ in question]


def answer(question, hits):
    texts = "\n".join(hit["text"] for hit in hits)
    return ask(f"{texts}\nQuestion: {question}", f"The pages say this of {question}.")


def ids(result):
    return [run.documents and [one["id"] for one in run.documents] for run in result.items]


@pytest.mark.parametrize(
    "shape",
    [
        lambda reply, hits: (reply, hits),
        lambda reply, hits: (hits, reply),
        lambda reply, hits: (reply, [(hit, 0.5) for hit in hits]),
        lambda reply, hits: {"answer": reply, "sources": hits},
        lambda reply, hits: {"antwort": reply, "treffer": hits},
        lambda reply, hits: {"data": {"answer": reply, "found": {"matches": hits}}},
    ],
)
def test_returned_sources_count_where_the_prompt_holds_them(og, shape):
    def app(question):
        hits = hits_for(question)
        unused = {"id": "unused", "text": "Nothing here was ever shown to the model that answered."}
        return shape(answer(question, hits), [unused, *hits])

    result = og.evaluate(dataset=ROWS, task=app, metrics=["hit@1"])
    assert ids(result) == [[id_] for id_ in PAGES]


@pytest.mark.parametrize(
    "beside",
    [
        lambda hits: {"sources": [f"{hit['id']}.md" for hit in hits]},
        lambda hits: {"messages": [{"role": "system", "content": hit["text"]} for hit in hits]},
        lambda hits: {"notes": [hit["text"] for hit in hits]},
    ],
)
def test_names_messages_and_notes_beside_an_answer_are_no_documents(og, beside):
    def app(question):
        return {"answer": answer(question, hits_for(question)), **beside(hits_for(question))}

    assert ids(og.evaluate(dataset=ROWS, task=app, metrics=["hit@1"])) == [None] * len(ROWS)


def test_sources_that_are_only_some_of_the_prompts_documents_give_no_score(og):
    def app(question):
        gold = [
            hit | {"text": f"{hit['text']} That is the whole rule."} for hit in hits_for(question)
        ]
        cited = [{"id": "other", "text": "Our company was founded by two sisters, long ago."}]
        return answer(question, cited + gold), cited

    result = og.evaluate(dataset=ROWS, task=app, metrics=["hit@3"])
    assert result.metrics["hit@3"] is None
    assert "corpus=" in str(result.summary())


def test_sources_that_are_bare_texts_score_on_quotes_and_not_on_ids(og):
    def app(question):
        return answer(question, hits_for(question)), [hit["text"] for hit in hits_for(question)]

    quoted = [row | {"expected_passages": [PAGES[row["expected_doc_ids"][0]]]} for row in ROWS]
    assert og.evaluate(dataset=ROWS, task=app, metrics=["hit@3"]).metrics["hit@3"] is None
    assert og.evaluate(dataset=quoted, task=app, metrics=["hit@3"]).metrics["hit@3"] == 1


def test_a_corpus_names_the_documents_before_returned_sources_do(og):
    def app(question):
        hits = [hit | {"id": "chunk-7"} for hit in hits_for(question)]
        return answer(question, hits), hits

    result = og.evaluate(dataset=ROWS, task=app, metrics=["hit@1"], corpus=PAGES)
    assert ids(result) == [[id_] for id_ in PAGES]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("write", [["refunds"], ["shipping"], ["warranty"], []]), ("wirte", [None] * 4)],
)
def test_a_step_counts_as_skipped_only_if_another_run_had_it(og, name, expected):
    write = opengrade.trace(name="write")(answer)

    def app(question):
        ask(f"Is this about our shop? {question}", "yes")
        hits = [{"text": page.page_content} for page in Search().invoke(question)]
        if "gifts" not in question:
            write(question, hits)
        return f"Code wrote this for {question}"

    result = og.evaluate(
        dataset=ROWS, task=opengrade.adapt(app, answer_step=name), metrics=["hit@1"]
    )
    assert ids(result) == expected


def in_thread(function, *arguments):
    results = []
    thread = threading.Thread(target=lambda: results.append(function(*arguments)))
    thread.start()
    thread.join()
    return results[0]


def over_http(prompt):
    client = pytest.importorskip("openai").OpenAI()
    messages = [{"role": "user", "content": prompt}]
    return client.chat.completions.create(model="gpt", messages=messages).choices[0].message.content


@opengrade.trace(kind="LLM")
def in_process(prompt):
    return "It depends on the order."


@pytest.mark.parametrize("model", [over_http, ask, in_process])
def test_a_call_on_the_apps_own_thread_gives_no_partial_total_and_no_zero(og, provider, model):
    def app(question):
        for page in Search().invoke(question):
            in_thread(model, f"Sum this up: {page.page_content}")
        return over_http(f"Answer from the summaries: {question}")

    result = og.evaluate(dataset=ROWS, task=app, metrics=["hit@1"], max_concurrency=2)
    assert ids(result) == [None] * len(ROWS)
    assert not any("total_tokens" in run.context for run in result.items)
    assert "copy_context" in str(result.summary())


def test_an_answer_written_on_the_apps_own_thread_for_some_items_is_no_zero(og):
    def app(question):
        hits = [{"text": page.page_content} for page in Search().invoke(question)]
        return in_thread(answer, question, hits) if "gifts" in question else answer(question, hits)

    result = og.evaluate(dataset=ROWS, task=app, metrics=["hit@1"])
    assert ids(result) == [["refunds"], ["shipping"], ["warranty"], None]


def test_the_last_list_is_not_scored_where_the_answer_was_written_on_another_thread(og):
    def app(question):
        Search().invoke(question)
        return in_thread(answer, question, [])

    result = og.evaluate(dataset=ROWS, task=app, metrics=["hit@1"])
    assert result.metrics["hit@1"] is None
    assert "copy_context" in str(result.summary())
