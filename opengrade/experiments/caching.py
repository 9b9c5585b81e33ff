"""`cache=True`: where the app's calls are kept, and caching them while an app is built."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opengrade.integrations.capture import capturing
from opengrade.runtime.settings import Settings
from opengrade.store.home import CALL_CACHE


def cache_folder(settings: Settings, cache: bool) -> Path | None:
    """The cache's folder if it is asked for. It holds replies, so a private run is refused."""
    if cache and not settings.capture_content:
        raise ValueError(
            "cache=True keeps the models' replies on disk, and capture_content=False keeps no "
            "text there. Leave one of them out."
        )
    return settings.home / CALL_CACHE if cache else None


@contextmanager
def building(folder: Path | None) -> Iterator[None]:
    """Within the block, the calls that load or build an app go through the cache, if any."""
    if folder is None:
        yield
        return
    from opengrade.integrations.wire.cache import cached_calls

    with capturing(), cached_calls(folder):
        yield
