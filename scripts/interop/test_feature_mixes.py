"""Random changes to tables with every mix of features, checked against a dictionary and against other engines."""

import itertools
import os
import random
from collections import Counter

import pytest
from deltalake import DeltaTable
from pyiceberg.table import StaticTable
from readers import by_duckdb, changes_by_deltalake
from test_delta import query

SEED = int(os.environ.get("FEATURES_SEED", "0"))
STEPS = 12
LAYOUTS = {"plain": "", "partitioned": "PARTITIONED BY (part)", "clustered": "CLUSTER BY (value, id)"}
DELTA = {
    "vectors": "delta.enableDeletionVectors = true",
    "feed": "delta.enableChangeDataFeed = true",
    "ids": "delta.enableRowTracking = true",
    "mapping": "delta.columnMapping.mode = 'name'",
}
ICEBERG = {
    "vectors": ", ".join(f"write.{kind}.mode = 'merge-on-read'" for kind in ("delete", "update", "merge")),
    "ids": "'format-version' = '3'",
}
PROPERTIES = {"delta": DELTA, "iceberg": ICEBERG}
MIXES = [
    pytest.param(table_format, features, layout, id="-".join([table_format, *features, layout]))
    for table_format, known in PROPERTIES.items()
    for count in range(len(known) + 1)
    for features in itertools.combinations(known, count)
    for layout in LAYOUTS
]


def values(rows):
    return "VALUES " + ", ".join(f"({key}, '{part}', {value})" for key, (part, value) in rows.items())


class Model:
    """Each statement changes `rows`, notes the ids of the rows that it writes, and gives its SQL."""

    def __init__(self, chance):
        self.chance, self.rows, self.last_key = chance, {}, 0
        self.inserted, self.updated = set(), set()

    def fresh(self, count, parts="ab"):
        keys = range(self.last_key + 1, self.last_key + 1 + count)
        self.last_key += count
        self.inserted |= set(keys)
        return {key: (self.chance.choice(parts), self.chance.randrange(9)) for key in keys}

    def condition(self):
        """One for a few rows, or for most."""
        divisor, rest = self.chance.choice([2, 5, 7]), self.chance.randrange(2)
        is_most = self.chance.random() < 0.25
        keys = {key for key in self.rows if (key % divisor == rest) != is_most}
        return keys, f"id % {divisor} {'<>' if is_most else '='} {rest}"

    def without(self, keys):
        self.rows = {key: row for key, row in self.rows.items() if key not in keys}

    def insert(self):
        new = self.fresh(24)
        self.rows |= new
        return f"INSERT INTO t {values(new)}"

    def delete(self):
        keys, condition = self.condition()
        self.without(keys)
        return f"DELETE FROM t WHERE {condition}"

    def update(self):
        self.updated, condition = self.condition()
        self.rows |= {key: ("b", self.rows[key][1] + 1) for key in self.updated}
        return f"UPDATE t SET part = 'b', value = value + 1 WHERE {condition}"

    def merge(self):
        known = self.chance.sample(sorted(self.rows), min(6, len(self.rows)))
        source = {key: (self.chance.choice("ab"), self.chance.randrange(9)) for key in known} | self.fresh(3)
        deleted = {key for key in known if source[key][1] < 3}
        self.updated = set(known) - deleted
        self.rows |= source
        self.without(deleted)
        return f"""MERGE INTO t USING ({values(source)}) s(id, part, value) ON t.id = s.id
            WHEN MATCHED AND s.value < 3 THEN DELETE WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""

    def replace_partition(self):
        self.without({key for key, (part, _) in self.rows.items() if part == "a"})
        new = self.fresh(8, "a")
        self.rows |= new
        return f"INSERT INTO t REPLACE WHERE part = 'a' {values(new)}"

    def overwrite(self):
        self.rows = self.fresh(20)
        return f"INSERT OVERWRITE t {values(self.rows)}"

    def rearrange(self):
        return self.chance.choice(["OPTIMIZE t", "OPTIMIZE t FULL", "REORG TABLE t APPLY (PURGE)"])

    def step(self):
        self.inserted, self.updated = set(), set()
        common = [self.insert, self.delete, self.update, self.merge, self.rearrange]
        choices = common * 3 + [self.replace_partition, self.overwrite]
        return (self.chance.choice(choices) if self.rows else self.insert)()


def table_of(rows):
    return sorted((key, *row) for key, row in rows.items())


def check_lineage(states, steps):
    """A row keeps its id for life, and its version until it is updated."""
    used, before = set(), {}
    for state, (_, inserted, updated) in zip(states, steps, strict=True):
        now = {row["id"]: (row["row_id"], row["row_version"]) for row in state}
        for key, (row_id, version) in now.items():
            if key in inserted:
                assert row_id is not None and row_id not in used
                used.add(row_id)
            else:
                assert row_id == before[key][0]
                assert (version > before[key][1]) if key in updated else (version == before[key][1])
        before = now


def replayed(changes):
    """The rows after each version that changed any."""
    rows, states = Counter(), []
    for _, of_version in itertools.groupby(sorted(changes), key=lambda change: change[0]):
        for _, kind, *row in of_version:
            rows[tuple(row)] += 1 if kind in ("insert", "update_postimage") else -1
        assert set(rows.values()) <= {0, 1}
        states.append(sorted(rows.elements()))
    return states


def without_repeats(states):
    return [state for state, _ in itertools.groupby(states)]


@pytest.mark.parametrize(("table_format", "features", "layout"), MIXES)
def test_random_changes(inlet, table_format, features, layout):
    model = Model(random.Random(f"{SEED} {table_format} {features} {layout}"))
    properties = ["delta.checkpointInterval = 5"] * (table_format == "delta")
    properties += [PROPERTIES[table_format][feature] for feature in features]
    script = [
        f"""CREATE TABLE t (id INT, part STRING, value INT) USING {table_format} {LAYOUTS[layout]} LOCATION 't'
        TBLPROPERTIES ({", ".join(properties)})"""
    ]
    lineage = ", _metadata.row_id, _metadata.row_commit_version AS row_version" * ("ids" in features)
    steps = []
    for _ in range(STEPS):
        script += [model.step(), f"SELECT collect_list(struct(*)) AS state FROM (SELECT * {lineage} FROM t)"]
        steps.append((table_of(model.rows), model.inserted, model.updated))

    states = [row["state"] for row in inlet.run(";\n".join(script)) if "state" in row]
    wanted = [rows for rows, _, _ in steps]
    assert [sorted((row["id"], row["part"], row["value"]) for row in state) for state in states] == wanted
    folder = inlet.home / "t"
    # DuckDB loses the partition values of any table with column mapping.
    if "mapping" not in features or layout != "partitioned":
        assert by_duckdb(table_format, folder) == wanted[-1]
    if table_format == "delta":
        assert sorted(tuple(row.values()) for row in query(DeltaTable(folder))) == wanted[-1]
    if "ids" in features:
        check_lineage(states, steps)
    if table_format == "iceberg":
        found = StaticTable.from_metadata(str(folder)).scan().to_arrow().to_pylist()
        assert sorted(tuple(row.values()) for row in found) == wanted[-1]
    if table_format == "iceberg" and "ids" in features:
        ids = sorted((row["id"], row["row_id"]) for row in states[-1])
        assert by_duckdb(table_format, folder, "id, _row_id") == ids
    if "feed" in features:
        changes = inlet.rows("SELECT _commit_version, _change_type, id, part, value FROM table_changes('t', 0)")
        assert without_repeats(replayed(changes)) == without_repeats(wanted)
        updates = sum(len(updated) for _, _, updated in steps)
        assert [Counter(kind for _, kind, *_ in changes)[f"update_{side}image"] for side in ("pre", "post")] == [
            updates
        ] * 2
        if "mapping" not in features:
            assert sorted(changes_by_deltalake(folder, ["id", "part", "value"])) == sorted(changes)
