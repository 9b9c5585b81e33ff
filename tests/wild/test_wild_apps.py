"""Apps as people write them, on real clients and stores, are read as the provider's log has it."""

from importlib import import_module
from inspect import isfunction

import pytest
from check import faults
from mock_provider import serving

pytestmark = [pytest.mark.usefixtures("quiet"), pytest.mark.filterwarnings("ignore")]


def builders(module):
    """A module's apps, or a skip if one of its libraries is missing."""
    try:
        with serving():  # It switches telemetry off before the imports.
            found = vars(import_module(module)).values()
    except ImportError as missing:
        return [pytest.param(None, id=module, marks=pytest.mark.skip(reason=str(missing)))]
    return [one for one in filter(isfunction, found) if "app" in vars(one)]


MODULES = ("plain_apps", "framework_apps", "interface_apps")


@pytest.mark.parametrize("build", [build for module in MODULES for build in builders(module)])
def test_input_answer_documents_query_and_usage_are_right(provider, build):
    assert [(part, fault) for part, fault in faults(provider, build) if fault] == []
