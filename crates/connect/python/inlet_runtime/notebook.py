"""Runs a notebook's cells, which the server reads, in one session and one namespace."""

import traceback
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from .dbutils import DBUtils
from .environment import display
from .server import call

MOST_LEVELS = 16


class CellFailed(Exception):
    """Its text is all that the user needs."""


class Notebook:
    def __init__(self, spark: SparkSession, dbutils: DBUtils, names: dict[str, Any]) -> None:
        self.spark = spark
        self.dbutils = dbutils
        self.names = names
        self.depth = 0

    def run(self, file: str) -> None:
        for cell in call(self.spark, "cells", path=file):
            self.dbutils.notebook.current = Path(file)
            try:
                self.run_cell(file, cell)
                call(self.spark, "await_streams")
            except CellFailed:
                raise
            except Exception as error:
                raise CellFailed(f"{explain(error)}In {file}, cell {cell['number']} failed.") from None

    def run_cell(self, file: str, cell: dict[str, Any]) -> None:
        # The empty lines make an error point at its place in the file.
        text = "\n" * (cell["line"] - 1) + cell["text"]
        if cell["language"] == "python":
            exec(compile(text, file, "exec"), self.names)
        elif cell["language"] == "run":
            self.include(call(self.spark, "included", path=file, text=text))
        else:
            for statement in call(self.spark, "statements", text=text):
                rows = self.names["_sqldf"] = self.spark.sql(statement)
                if rows.columns:
                    display(rows)

    def include(self, included: dict[str, Any]) -> None:
        if self.depth >= MOST_LEVELS:
            raise RecursionError(f"%run is nested past the limit of {MOST_LEVELS} levels.")
        earlier = call(self.spark, "arguments", values=included["arguments"], replaces=False)
        self.depth += 1
        self.run(included["path"])
        self.depth -= 1
        call(self.spark, "arguments", values=earlier, replaces=True)


def explain(error: BaseException) -> str:
    """Its traceback, without the frames of this package and of PySpark."""
    report = traceback.TracebackException.from_exception(error)
    hidden = {"inlet_runtime", "pyspark", "grpc"}
    report.stack[:] = [frame for frame in report.stack if hidden.isdisjoint(Path(frame.filename).parts)]
    return "".join(report.format())
