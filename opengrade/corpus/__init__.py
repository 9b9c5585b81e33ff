"""An app's documents: reading them as people keep them, and finding them in a prompt."""

from opengrade.corpus.reading import Corpus, CorpusSource, read_corpus

__all__ = ["Corpus", "CorpusSource", "read_corpus"]
