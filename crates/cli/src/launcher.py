"""Runs the script that the first argument names, with `spark` and `display` defined as on Databricks."""

import builtins
import os
import runpy
import sys

# PySpark takes a program with no file for a run of its own doctests.
__file__ = sys.argv[1]

try:
    from pyspark.sql import DataFrame, SparkSession
except ImportError:
    sys.exit(f"{sys.executable} has no PySpark. Install it with `pip install pyspark-client`, or give --python.")

DISPLAYED_ROWS = 1000


def display(value: object) -> None:
    if isinstance(value, DataFrame):
        value.show(DISPLAYED_ROWS, truncate=False)
    else:
        print(value)


del sys.argv[0]
script = sys.argv[0]
if not os.path.isfile(script):
    sys.exit(f"[PATH_NOT_FOUND] There is no script {script}.")
sys.path[0] = os.path.dirname(os.path.abspath(script))
# As builtins, they are there for the modules that the script imports too.
vars(builtins).update(spark=SparkSession.builder.getOrCreate(), display=display)
DataFrame.display = display  # type: ignore[attr-defined]
# A job's own `master("local[*]")` gets this session too.
SparkSession.Builder.master = lambda self, master: self  # type: ignore[method-assign]
runpy.run_path(script, run_name="__main__")
