#!/usr/bin/env python3
"""Run the same SQL through inlet and Apache Spark, and fail on any difference that is not listed.

    pip install 'pyspark==4.*'      # needs Java 17
    scripts/differential/differential.py BINARY [--cache FILE] [--write]

Each file in cases/ holds a case a line: an expression, or statements separated by " ;; " of which the last is a
query. `@name = a | b` defines a pool, and a case runs once for each combination of the pools that it names.
A line that ends in `-- differs: <heading>` must give another answer, as docs/differences.md says under that heading.
"""

import argparse
import itertools
import json
import logging
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
REFUSALS = ("UNSUPPORTED_FEATURE", "UNSUPPORTED_DATATYPE", "UNRESOLVED_ROUTINE")
STATEMENT = re.compile(r"(SELECT|WITH|CREATE|VALUES|DECLARE|SET|\(SELECT) ")
POOL = re.compile(r"@([a-z_]+)\b")
CSV_FIELD = re.compile(r'(?:"((?:[^"]|"")*)"|([^,\n]*))([,\n])')

Rows = list[list[str | None]]
# Rows, or the class of an error.
Answer = Rows | str


@dataclass(frozen=True)
class Case:
    topic: str
    statements: tuple[str, ...]
    departure: str | None

    @property
    def key(self) -> str:
        return ";\n".join(self.statements)


def read_cases(path: Path, pools: dict[str, list[str]]) -> list[Case]:
    cases = []
    for line in path.read_text(encoding="utf-8").splitlines():
        if definition := re.fullmatch(r"@([a-z_]+) = (.*)", line):
            if POOL.search(definition[2]):
                sys.exit(f"{path.name}: a pool cannot name a pool. If `{line}` is a case, put it in parentheses.")
            pools[definition[1]] = definition[2].split(" | ")
        elif line and not line.startswith("#"):
            text, _, departure = line.partition(" -- differs: ")
            parts = POOL.split(text)
            for values in itertools.product(*(pools[name] for name in parts[1::2])):
                sql = "".join(fixed + value for fixed, value in zip(parts[::2], [*values, ""], strict=True))
                if not STATEMENT.match(sql):
                    sql = f"SELECT typeof(x), x FROM (SELECT {sql} AS x)"
                cases.append(Case(path.stem, tuple(sql.split(" ;; ")), departure or None))
    return cases


class Spark:
    def __init__(self, warehouse: str) -> None:
        from pyspark.sql import SparkSession

        settings: dict[str, Any] = {
            "spark.sql.warehouse.dir": warehouse,
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.sql.shuffle.partitions": "1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        }
        self.root: Any = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
        self.root.sparkContext.setLogLevel("OFF")
        logging.disable()
        self.session = self.root.newSession()
        self.schemas = itertools.count()

    def answer(self, case: Case) -> Answer:
        from pyspark.sql.functions import col, lower
        from pyspark.sql.functions import hex as to_hex

        *setup, query = case.statements
        session = self.root.newSession() if setup else self.session
        session.conf.set("spark.sql.session.timeZone", "UTC")
        if setup:
            schema = f"s{next(self.schemas)}"
            setup = [f"CREATE SCHEMA {schema}", f"USE {schema}", *setup]
        try:
            for statement in setup:
                session.sql(statement)
            result = session.sql(query)
            result = result.toDF(*(f"c{n}" for n in range(len(result.columns))))
            texts = [lower(to_hex(n)) if kind == "binary" else col(n).cast("string") for n, kind in result.dtypes]
            return [list(row) for row in result.select(texts).collect()]
        except Exception as error:  # Spark raises many types, some straight from Java.
            named = re.search(r"\[([A-Z_]{4,}[A-Z0-9_.]*)\]", str(error))
            return named[1].partition(".")[0] if named else "ERROR"


def inlet_answer(binary: str, case: Case) -> Answer:
    *setup, query = case.statements
    script = ";\n".join([*setup, "SELECT 1 AS end_of_setup", query])
    with tempfile.TemporaryDirectory() as warehouse:
        command = [binary, "--warehouse", warehouse, "--format", "csv", "-q", "-c", script]
        done = subprocess.run(command, capture_output=True, timeout=60, check=False)
    if done.returncode:
        named = re.search(r"^\[([A-Z_]+)", done.stderr.decode(), re.MULTILINE)
        return named[1] if named and done.returncode == 1 and b"panicked" not in done.stderr else "CRASH"
    rows: Rows = [[]]
    for field in CSV_FIELD.finditer(done.stdout.decode().partition("end_of_setup\n1\n")[2]):
        rows[-1].append(field[1].replace('""', '"') if field[1] is not None else field[2] or None)
        if field[3] == "\n":
            rows.append([])
    return rows[1:-1]


def as_csv_shows(answer: Answer) -> Answer:
    """A NULL that is alone in its row looks like an empty string. The `.slt` files tell the two apart."""
    return answer if isinstance(answer, str) else [[""] if row == [None] else row for row in answer]


def verdict(case: Case, spark: Answer, inlet: Answer) -> str:
    if inlet in ("CRASH", "INTERNAL_ERROR"):
        return "different"
    if as_csv_shows(spark) == inlet or (isinstance(spark, str) and isinstance(inlet, str)):
        return "different" if case.departure else "agreed"
    if inlet in REFUSALS:
        return "refused"
    return "listed" if case.departure else "different"


def record(case: Case, number: int, spark: Answer, inlet: Answer) -> str:
    """The case in sqllogictest's format. An error is expected under inlet's class."""
    sql = case.key
    connection = ""
    if len(case.statements) > 1:
        connection, sql = f"connection c{number}\n", f"CREATE SCHEMA c{number};\nUSE c{number};\n{sql}"
    if isinstance(spark, str):
        remark = "" if spark == inlet else "# Spark refuses this under another class.\n"
        return f"{remark}{connection}query error {inlet}\n{sql}\n"
    marks = {None: "NULL", "": "(empty)"}
    cells = [[marks.get(v) or str(v).replace("\n", "\\n").strip() or "(blank)" for v in row] for row in spark]
    return f"{connection}query\n{sql}\n----\n" + "".join(" ".join(" ".join(row).split()) + "\n" for row in cells)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("--cache", type=Path, help="keep Spark's answers in this file")
    parser.add_argument("--write", action="store_true", help="rewrite sql-tests/spark/ with the agreed answers")
    arguments = parser.parse_args()

    pools: dict[str, list[str]] = {}
    every = [case for path in sorted(HERE.glob("cases/*.txt")) for case in read_cases(path, pools)]
    cases = list({case.key: case for case in sorted(every, key=lambda case: bool(case.departure))}.values())
    listed = (ROOT / "docs/differences.md").read_text(encoding="utf-8")
    if unlisted := {case.departure for case in cases if case.departure and f"**{case.departure}" not in listed}:
        sys.exit(f"docs/differences.md does not list: {sorted(unlisted)}")

    cache: Path | None = arguments.cache
    answers: dict[str, Answer] = json.loads(cache.read_text()) if cache and cache.exists() else {}
    if missing := [case for case in cases if case.key not in answers]:
        with tempfile.TemporaryDirectory() as warehouse:
            spark = Spark(warehouse)
            answers |= {case.key: spark.answer(case) for case in missing}
        if cache:
            cache.write_text(json.dumps(answers))

    counts: Counter[str] = Counter()
    agreed: dict[str, list[str]] = {}
    with ThreadPoolExecutor() as pool:
        for case, ours in zip(cases, pool.map(lambda case: inlet_answer(arguments.binary, case), cases), strict=True):
            theirs = answers[case.key]
            outcome = verdict(case, theirs, ours)
            counts[outcome] += 1
            if outcome == "agreed":
                records = agreed.setdefault(case.topic, [])
                records.append(record(case, len(records), theirs, ours))
                counts["agreed on an error, under another class"] += as_csv_shows(theirs) != ours
            elif outcome == "different":
                print(f"{case.key}\n  Spark: {theirs}\n  inlet: {ours}")
    if arguments.write:
        for topic, records in agreed.items():
            header = "# Apache Spark's answers, written by scripts/differential/differential.py.\n"
            (ROOT / f"sql-tests/spark/{topic}.slt").write_text("\n".join([header, *records]), encoding="utf-8")
    print(f"{len(cases)} cases: {dict(counts)}")
    return 1 if counts["different"] else 0


if __name__ == "__main__":
    sys.exit(main())
