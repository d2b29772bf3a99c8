"""The `spark` fixture, which pytest finds by itself."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from datafusion_inlet import private_session

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@pytest.fixture
def spark(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SparkSession]:
    """A session on a server of its own, with an empty warehouse."""
    with private_session(tmp_path_factory.mktemp("warehouse")) as session:
        yield session
