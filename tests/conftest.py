import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests off the developer's server, and off their store unless they name it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("STOKER_CACHE_URL", raising=False)
        if "STOKER_CACHE_DIR" not in os.environ:
            patch.setenv("STOKER_CACHE_DIR", str(tmp_path_factory.mktemp("store")))
        yield
