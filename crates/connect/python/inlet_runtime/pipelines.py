"""What `dlt` and `pyspark.pipelines` are while a pipeline's files run. Its names and parameters are Databricks'."""

import base64
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.connect.types import pyspark_types_to_proto_types
from pyspark.sql.types import StructType

from .server import call

Query = Callable[[], DataFrame]
Decorator = Callable[[Query], Query]
Value = str | Column

#: The attribute of a function in which its expectations gather. Their decorators may stand above or below the table's.
EXPECTATIONS = "inlet_expectations"


@dataclass
class Flow:
    facts: dict[str, Any]
    query: Query
    #: Whether the dataset of its name has just its rows.
    is_own: bool = False

    def evaluate(self) -> None:
        spark = SparkSession.active()
        rows: Any = self.query()
        if not isinstance(rows, DataFrame):
            raise TypeError(f"The function of {self.facts['name']} must return a DataFrame, not {type(rows).__name__}.")
        self.facts["relation"] = encoded(vars(rows)["_plan"].plan(spark.client))
        if self.is_own:
            call(spark, "preview", name=self.facts["target"], relation=self.facts["relation"])


datasets: list[dict[str, Any]] = []
flows: list[Flow] = []
#: How many `USE` statements had run when the present file began.
earlier_uses = 0


def end_file(catalog: str, schema: str) -> None:
    """Its `USE` statements end with it."""
    global earlier_uses
    spark = SparkSession.active()
    uses = call(spark, "count_uses")
    if uses > earlier_uses:
        spark.catalog.setCurrentCatalog(catalog)
        spark.catalog.setCurrentDatabase(schema)
    earlier_uses = uses


def encoded(message: Any) -> str:
    return base64.b64encode(message.SerializeToString()).decode()


def place() -> dict[str, object]:
    """Where the program has called this module, and which `USE` statements hold there."""
    caller = next(frame for frame in inspect.stack(0) if frame.filename != __file__)
    uses = (earlier_uses, call(SparkSession.active(), "count_uses"))
    return {"file": caller.filename, "line": caller.lineno, "uses": uses}


def expression(value: Value | None) -> str | None:
    column: Any = functions.expr(value) if isinstance(value, str) else value
    return None if value is None else encoded(column.to_plan(SparkSession.active().client))


def names(columns: Sequence[Value] | None) -> list[str | None] | None:
    if columns is None:
        return None
    return [expression(functions.col(column) if isinstance(column, str) else column) for column in columns]


def add_flow(query: Query, is_own: bool = False, **facts: object) -> None:
    """Its function runs at once, as in Spark. One that needs what comes later runs again at the end."""
    flows.append(Flow({**place(), **facts}, query, is_own))
    try:
        flows[-1].evaluate()
    except (NameError, AnalysisException):
        pass


def declarations() -> dict[str, object]:
    waiting = [flow for flow in flows if "relation" not in flow.facts]
    while waiting:
        failures = []
        for flow in waiting:
            try:
                flow.evaluate()
            except AnalysisException as error:
                failures.append(error)
        if len(failures) == len(waiting):
            raise failures[0]
        waiting = [flow for flow in waiting if "relation" not in flow.facts]
    scopes: dict[object, dict[str, Any]] = {}
    for kind, declared in (("datasets", datasets), ("flows", [flow.facts for flow in flows])):
        for facts in declared:
            scopes.setdefault(facts["uses"], {"uses": facts["uses"], "datasets": [], "flows": []})[kind].append(facts)
    return {"scopes": list(scopes.values())}


def add_dataset(
    kind: str,
    name: str,
    expectations: list[dict[str, object]],
    *,
    comment: str | None = None,
    table_properties: Mapping[str, object] | None = None,
    path: str | None = None,
    partition_cols: Sequence[str] | None = None,
    cluster_by: Sequence[str] | None = None,
    schema: str | StructType | None = None,
    format: str | None = None,
    temporary: bool = False,
    private: bool = False,
) -> None:
    facts = {
        "kind": kind,
        "name": name,
        "expectations": expectations,
        "comment": comment,
        "properties": {key: str(value) for key, value in (table_properties or {}).items()},
        "location": path,
        "partitioned_by": partition_cols or [],
        "clustered_by": cluster_by or [],
        "columns": schema if isinstance(schema, str) else None,
        "schema": encoded(pyspark_types_to_proto_types(schema)) if isinstance(schema, StructType) else None,
        "format": format,
        "is_private": temporary or private,
    }
    datasets.append({**place(), **facts})


def dataset_decorator(kind: str) -> Callable[..., Any]:
    def decorator(
        query: Query | str | None = None,
        name: str | None = None,
        spark_conf: Mapping[str, str] | None = None,
        **clauses: Any,
    ) -> Query | Decorator:
        given_name = query if isinstance(query, str) else name

        def declare(function: Query) -> Query:
            own_name = given_name or function.__name__
            add_dataset(kind, own_name, vars(function).setdefault(EXPECTATIONS, []), **clauses)
            add_flow(function, is_own=True, name=own_name, target=own_name, settings=spark_conf or {})
            return function

        return declare(query) if callable(query) else declare

    return decorator


table = create_table = dataset_decorator("table")
materialized_view = dataset_decorator("materialized_view")
view = create_view = temporary_view = dataset_decorator("view")


def listed(conditions: Mapping[str, Value] | None, on_violation: str) -> list[dict[str, object]]:
    return [
        {"name": name, "condition": expression(condition), "on_violation": on_violation}
        for name, condition in (conditions or {}).items()
    ]


def expectations_decorator(on_violation: str) -> Callable[[Mapping[str, Value]], Decorator]:
    def decorator(expectations: Mapping[str, Value]) -> Decorator:
        def add(function: Query) -> Query:
            vars(function).setdefault(EXPECTATIONS, [])[:0] = listed(expectations, on_violation)
            return function

        return add

    return decorator


expect_all = expectations_decorator("keep")
expect_all_or_drop = expectations_decorator("drop")
expect_all_or_fail = expectations_decorator("fail")


def expect(name: str, inv: Value) -> Decorator:
    return expect_all({name: inv})


def expect_or_drop(name: str, inv: Value) -> Decorator:
    return expect_all_or_drop({name: inv})


def expect_or_fail(name: str, inv: Value) -> Decorator:
    return expect_all_or_fail({name: inv})


def create_streaming_table(
    name: str,
    *,
    expect_all: Mapping[str, Value] | None = None,
    expect_all_or_drop: Mapping[str, Value] | None = None,
    expect_all_or_fail: Mapping[str, Value] | None = None,
    **clauses: Any,
) -> None:
    expectations = listed(expect_all, "keep") + listed(expect_all_or_drop, "drop") + listed(expect_all_or_fail, "fail")
    add_dataset("streaming_table", name, expectations, **clauses)


create_streaming_live_table = create_target_table = create_streaming_table


def create_sink(name: str, format: str, options: Mapping[str, str] | None = None) -> None:
    add_dataset("sink", name, [], format=format, table_properties=options)


def append_flow(
    target: str,
    name: str | None = None,
    spark_conf: Mapping[str, str] | None = None,
    comment: str | None = None,
    once: bool = False,
) -> Decorator:
    def declare(function: Query) -> Query:
        add_flow(function, name=name or function.__name__, target=target, settings=spark_conf or {}, is_once=once)
        return function

    return declare


def create_auto_cdc_flow(
    target: str,
    source: str,
    keys: Sequence[Value],
    sequence_by: Value,
    ignore_null_updates: bool = False,
    apply_as_deletes: Value | None = None,
    apply_as_truncates: Value | None = None,
    column_list: Sequence[Value] | None = None,
    except_column_list: Sequence[Value] | None = None,
    stored_as_scd_type: int | str | None = 1,
    track_history_column_list: Sequence[Value] | None = None,
    track_history_except_column_list: Sequence[Value] | None = None,
    name: str | None = None,
    flow_name: str | None = None,
    once: bool = False,
) -> None:
    changes = {
        "keys": names(keys),
        "sequence": expression(sequence_by),
        "ignores_nulls": ignore_null_updates,
        "delete_when": expression(apply_as_deletes),
        "truncate_when": expression(apply_as_truncates),
        "columns": [names(column_list) or [], names(except_column_list) or []],
        "scd_type": int(stored_as_scd_type or 1),
        "tracked": [names(track_history_column_list) or [], names(track_history_except_column_list) or []],
    }
    rows = read if once else read_stream
    own_name = name or flow_name or target
    add_flow(lambda: rows(source), name=own_name, target=target, settings={}, is_once=once, changes=changes)


apply_changes = create_auto_cdc_flow


def create_auto_cdc_from_snapshot_flow(*_: object, **__: object) -> NoReturn:
    raise NotImplementedError("[UNSUPPORTED_FEATURE] AUTO CDC from snapshots is not supported.")


apply_changes_from_snapshot = create_auto_cdc_from_snapshot_flow


def read(name: str) -> DataFrame:
    return SparkSession.active().read.table(name)


def read_stream(name: str) -> DataFrame:
    return SparkSession.active().readStream.table(name)


readStream = read_stream
