import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPIRULA_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("SPIRULA_CACHE", raising=False)
        yield


@pytest.fixture(scope="session")
def peer():
    """Finds a program such as glslang or spirv-val, or skips the test."""

    def find(name):
        program = Path(os.environ.get("SPIRULA_PEERS", "")) / "bin" / name
        if "SPIRULA_PEERS" not in os.environ or not program.is_file():
            pytest.skip(f"needs {name} in the prefix that SPIRULA_PEERS names")
        return program

    return find
