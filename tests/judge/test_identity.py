"""Who a judge is, where its key goes, and who bills for it. No request leaves this machine."""

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_openai import AzureChatOpenAI, ChatOpenAI
from llama_index.llms.openai import OpenAI as LlamaOpenAI

from opengrade import Judge
from opengrade.integrations.judges import open_judge
from opengrade.judge.address import Address
from tests.judge.endpoint import grade, openai_error
from tests.judge.support import POLITE, distinct, scores

LOCAL = "http://127.0.0.1:9/v1"
GPT = {"model": "gpt-4o-mini", "api_key": "made-up"}
CLAUDE = {"model": "claude-haiku-4-5", "api_key": "made-up"}


def opened(judge):
    session = open_judge(judge, home=None, capture_content=True)
    session.close()
    return session


def thinking(budget):
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


@pytest.mark.parametrize(
    ("kind", "one", "other", "same"),
    [
        (ChatOpenAI, GPT, {"timeout": 5, "max_retries": 9, "api_key": "new"}, True),
        (ChatOpenAI, GPT, {"streaming": True, "max_tokens": 900}, True),
        (ChatOpenAI, GPT, {"temperature": 0}, False),
        (ChatOpenAI, GPT, {"base_url": LOCAL}, False),
        (ChatOpenAI, GPT, {"extra_body": {"reasoning": {"max_tokens": 2000}}}, False),
        (ChatAnthropic, CLAUDE, {"timeout": 5, "max_retries": 9}, True),
        (ChatAnthropic, CLAUDE, {"base_url": LOCAL}, False),
        (ChatAnthropic, CLAUDE | thinking(1024), thinking(2048), False),
        (LlamaOpenAI, GPT, {"timeout": 5, "max_retries": 9}, True),
        (LlamaOpenAI, GPT, {"temperature": 0.9}, False),
        (LlamaOpenAI, GPT, {"api_base": LOCAL}, False),
        (
            Judge,
            GPT,
            {"headers": {"x-litellm-timeout": "9"}, "extra_body": {"num_retries": 1}},
            True,
        ),
    ],
)
def test_a_judge_is_its_endpoint_model_and_sampling_settings(kind, one, other, same):
    assert (opened(kind(**one)).identify() == opened(kind(**one | other)).identify()) is same


def test_another_azure_deployment_is_another_judge():
    settings = GPT | {"azure_endpoint": "https://a.openai.azure.com", "api_version": "2024-10-21"}
    judges = [AzureChatOpenAI(azure_deployment=name, **settings) for name in "ab"]
    assert opened(judges[0]).identify() != opened(judges[1]).identify()


@pytest.mark.parametrize(
    ("kind", "settings", "url_key"),
    [
        (Judge, GPT, "base_url"),
        (ChatOpenAI, GPT, "base_url"),
        (ChatAnthropic, CLAUDE, "base_url"),
        (LlamaOpenAI, GPT, "api_base"),
    ],
)
def test_the_table_prices_a_judge_only_at_its_provider(kind, settings, url_key, monkeypatch):
    assert opened(kind(**settings)).has_price()
    assert not opened(kind(**settings, **{url_key: LOCAL})).has_price()


def test_a_langchain_judge_that_the_environment_redirects_has_no_price(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", LOCAL)
    assert not opened(ChatOpenAI(**GPT)).has_price()


@pytest.mark.parametrize(
    ("base_url", "gets_key"),
    [(None, True), (LOCAL + "/", True), ("https://api.openai.com/v1", False)],
)
def test_openais_key_follows_openai_base_url(monkeypatch, base_url, gets_key):
    monkeypatch.setenv("OPENAI_BASE_URL", LOCAL)
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    assert ("authorization" in Address(Judge("m", base_url=base_url)).headers) is gets_key


def test_one_403_costs_an_item_and_three_in_a_row_stop_the_judging(judged, endpoint):
    refused = openai_error(403, "Not for you.")
    endpoint.script = [grade(1), refused, grade(1), refused]
    result = judged(POLITE, *distinct(10), max_concurrency=1)
    assert [score.value for score in scores(result)][:4] == [1, None, 1, None]
    assert len(endpoint.calls) == 6
