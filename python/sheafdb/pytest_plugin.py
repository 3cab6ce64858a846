"""Fixtures for pytest, which finds them once the package is installed."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import pytest

from sheafdb._store import Location, Store


@pytest.fixture
def sheaf_stores(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Store]]:
    """Makes deterministic throwaway stores: empty, or copies of the store in a folder."""
    with ExitStack() as stack:

        def make(fixture: Location | None = None) -> Store:
            directory = tmp_path_factory.mktemp("sheaf") / "data"
            if fixture is not None:
                shutil.copytree(fixture, directory, ignore=shutil.ignore_patterns(".sheaf"))
            return stack.enter_context(Store(directory, deterministic=True))

        yield make


@pytest.fixture
def sheaf_store(sheaf_stores: Callable[..., Store]) -> Store:
    """One empty store from `sheaf_stores`."""
    return sheaf_stores()


@pytest.fixture
def assert_golden() -> Callable[[Store, Location], None]:
    """Fails with a diff unless a store is as the one in a folder. `SHEAF_ACCEPT=1` writes that."""
    return lambda store, golden: store._native.assert_golden(golden)
