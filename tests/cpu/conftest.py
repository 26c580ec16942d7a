import pytest

import spirula
from spirula.cpu.host import current_host


@pytest.fixture
def use_cpu(monkeypatch):
    """Makes later builds generate code for a lesser processor, or skips the test if this one cannot run it."""

    def use(name):
        monkeypatch.setenv("SPIRULA_CPU", name)
        try:
            current_host()
        except spirula.Error as error:
            pytest.skip(str(error))

    return use
