"""Runs PySpark programs on inlet, with no JVM or cluster.

```python
import datafusion_inlet

spark = datafusion_inlet.session(warehouse="lake")
```
"""

from __future__ import annotations

import atexit
import importlib.metadata
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = ["private_session", "session"]


def session(
    warehouse: str | os.PathLike[str] | None = None,
    *,
    mounts: Mapping[str, str | os.PathLike[str]] | None = None,
    memory_limit: str | None = None,
) -> SparkSession:
    """Starts a private server, which ends with the program, and connects to it.

    `SparkSession.builder.getOrCreate()` then gives the same session.

    Args:
        warehouse: The folder of the catalog and its tables. By default `$INLET_WAREHOUSE`, or `./inlet-warehouse`.
        mounts: The local folders that stand in for other paths, as in `{"/Volumes/main/default/raw": "fixtures"}`.
        memory_limit: Such as `"4g"`. By default four fifths of the machine's memory.
    """
    stack = ExitStack()
    spark = stack.enter_context(private_session(warehouse, mounts=mounts, memory_limit=memory_limit))
    atexit.register(stack.close)
    return spark


@contextmanager
def private_session(
    warehouse: str | os.PathLike[str] | None = None,
    *,
    mounts: Mapping[str, str | os.PathLike[str]] | None = None,
    memory_limit: str | None = None,
) -> Iterator[SparkSession]:
    """Like `session`, but the server ends with the `with` block."""
    options = [f"--mount={prefix}={os.fspath(folder)}" for prefix, folder in (mounts or {}).items()]
    if warehouse is not None:
        options.append(f"--warehouse={os.fspath(warehouse)}")
    if memory_limit is not None:
        options.append(f"--memory-limit={memory_limit}")
    with _server(options) as url, _connected(url) as spark:
        yield spark


@contextmanager
def _server(options: list[str]) -> Iterator[str]:
    command = [_binary(), *options, "serve", "--port=0", "--until-input-ends", f"--python={sys.executable}"]
    environment = {name: value for name, value in os.environ.items() if name != "INLET_CONNECT_TOKEN"}
    # UDFs find the modules that the program does.
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    # In a process group of its own, it outlives a Ctrl-C that the program survives.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, text=True, start_new_session=True
    ) as server:
        try:
            _import_client()
            url = next(iter(server.stdout or ()), "").strip()
            if not url:
                raise RuntimeError("inlet did not start. It has printed the reason to standard error.")
            # The same header as `token` gives, but without a call from gRPC into Python for each request.
            yield url.replace(";token=", ";authorization=Bearer%20")
        finally:
            server.terminate()


def _import_client() -> None:
    """This takes longer than the server does to start, so the two overlap."""
    # PySpark takes a program with no file for a run of its own doctests, and exits.
    if sys.argv[:1] == ["-c"]:
        vars(sys.modules["__main__"]).setdefault("__file__", os.devnull)
    importlib.import_module("pyspark.sql.connect.session")


@contextmanager
def _connected(url: str) -> Iterator[SparkSession]:
    from pyspark.sql import SparkSession

    # This is where `getOrCreate` looks, as do the programs that this one starts.
    earlier = os.environ.get("SPARK_REMOTE")
    os.environ["SPARK_REMOTE"] = url
    try:
        spark = SparkSession.builder.create()
        outer = _make_current(spark)
        try:
            yield spark
        finally:
            spark.stop()
            _make_current(None if outer is spark else outer)
    finally:
        os.environ.pop("SPARK_REMOTE", None)
        os.environ.update({} if earlier is None else {"SPARK_REMOTE": earlier})


def _make_current(spark: Any) -> Any:
    """Gives the session that `getOrCreate` found before. By itself, PySpark stays with a program's first."""
    from pyspark.sql.connect.session import SparkSession

    earlier = SparkSession._default_session
    SparkSession._default_session = SparkSession._active_session.session = spark
    return earlier


def _binary() -> str:
    files = importlib.metadata.files("datafusion-inlet") or []
    return next(str(file.locate()) for file in files if file.name == "inlet")
