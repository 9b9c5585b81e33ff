"""Damaged and oversized traffic is read as far as it goes."""

import gzip
import random
import zlib

from opengrade.integrations.wire import bodies
from tests.integrations.wire.fuzz import exchanges


def test_damaged_requests_and_replies_are_read_without_an_error(tmp_path):
    for seed in range(3000):
        exchanges(random.Random(seed), tmp_path)


def test_a_reply_that_unpacks_past_the_limit_is_read_no_further(monkeypatch):
    monkeypatch.setattr(bodies, "MAX_BODY_BYTES", 2**20)

    assert len(bodies.decompressed(gzip.compress(bytes(2**25), 1), "gzip")) == 2**20
    assert 2**20 <= len(bodies.decompressed(zlib.compress(bytes(2**25), 1), "deflate")) < 2**23
