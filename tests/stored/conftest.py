import os
from pathlib import Path

import pytest

from tests.stored.released_rivals import use_released_rivals


@pytest.fixture
def released_rivals(monkeypatch):
    """In this process, and in those that it starts."""
    use_released_rivals(monkeypatch.setattr)
    here = Path(__file__).parent
    paths = f"{here / 'as_released'}{os.pathsep}{here.parents[1]}"
    monkeypatch.setenv("PYTHONPATH", paths, prepend=os.pathsep)
