import pytest

from fastlsq._sparse import fallback


@pytest.fixture
def sparse_at_any_size(monkeypatch):
    """Small sparse problems go to the dense solver, which would leave the sparse ones untested."""
    monkeypatch.setattr(fallback, "SMALL", -1)
