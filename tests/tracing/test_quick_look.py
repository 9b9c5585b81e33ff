"""The quick look for credentials has its own patterns, and must see all that the full one hides."""

import re

import pytest

from opengrade.models import secrets

KEY = "aB3dE5gH7jK9mN1pQ3sT5"
TEXTS = [f"https://u:{KEY}@h", f"sk-{KEY}", f"PRIVATE KEY-----\n{KEY}", f"Bearer {KEY}"]
TEXTS += [f"Authorization: Basic {KEY}", f"&sig={KEY}", f"&credential={KEY}", f"pwd={KEY}"]
TEXTS += [f'"passwd": "{KEY}"', f'\\"token\\": \\"{KEY}', f"api-key : {KEY}", f"Cookie: a={KEY}"]
NAMES = ["api_key", "secret", "secret_access", "secretAccess", "secret_access_key", "passphrase"]
NAMES += ["passwd", "authorization", "credentials", "cookie", "token", "keys", "auth"]
ODD = "\u0130\u0131\u017f\u212a\u0663\u00a0\u2028\x85\x1c\x0b\t\n\"'\\\ud800"
"""What `re` takes for a letter, a digit or a space, what JSON escapes, and a lone surrogate."""


def variants(text):
    """The text, and the text with an odd character put in, or in place of another."""
    places = [(at, end) for at in range(len(text) + 1) for end in (at, at + 1)]
    return [text, *(text[:at] + odd + text[end:] for at, end in places for odd in ODD)]


@pytest.mark.parametrize("text", TEXTS)
def test_it_sees_each_text_that_would_change(text):
    matching = [one for one in variants(text) if re.search(secrets._SECRET_TEXT, one)]
    assert text in matching
    assert [one for one in matching if secrets.scrub_text(one) == one] == []
    assert [one for one in matching if not secrets.may_hold_secret([one])] == []


@pytest.mark.parametrize("name", NAMES)
def test_it_sees_each_name_whose_value_would_be_hidden(name):
    hiding = [one for one in variants(name) if secrets.scrub({one: KEY}) != {one: KEY}]
    assert [one for one in hiding if not secrets.may_hold_secret({one: KEY})] == []
