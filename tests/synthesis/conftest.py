import pytest

from tests.synthesis.scripted import script


@pytest.fixture
def model(endpoint):
    """A mock provider that writes good questions about the scripted handbook."""
    return script(endpoint)


@pytest.fixture
def generate(og, model):
    """Writes questions on one passage each, unless other shares are given."""

    def run(corpus, n, **more):
        defaults = {"llm": model.judge(), "unanswerable": 0, "multi_passage": 0}
        return og.generate_dataset(corpus, n=n, **defaults | more)

    return run
