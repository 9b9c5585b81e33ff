import random

import pytest

from tests.parsers import fuzz


@pytest.mark.parametrize("parser", fuzz.PARSERS, ids=lambda parser: parser.__name__)
def test_damaged_input_is_read_or_refused_with_the_parsers_own_error(parser, tmp_path):
    for seed in range(150):
        parser(random.Random(seed), tmp_path)
