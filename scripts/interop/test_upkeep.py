"""deltalake and PyIceberg agree with us after each kind of statement."""

import os

import pytest
from deltalake import DeltaTable
from pyiceberg.table import StaticTable
from test_delta import query

LOAD = """COPY INTO t FROM (SELECT *, _metadata.file_path AS src FROM 'in.csv') FILEFORMAT = CSV
    FORMAT_OPTIONS ('header' = 'true') COPY_OPTIONS ('onChange' = 'replace', 'sourceColumn' = 'src')"""
# Each statement, and the ids and names that it leaves.
STEPS = [
    (LOAD, "1a 2b 3c"),
    ("INSERT INTO t (id, name, part) VALUES (4, 'd', 'x'), (5, 'e', 'y')", "1a 2b 3c 4d 5e"),
    ("OPTIMIZE t", "1a 2b 3c 4d 5e"),
    ("resend", "1A 4d 5e 6F"),
    ("DELETE FROM t WHERE id = 4", "1A 5e 6F"),
    ("UPDATE t SET name = 'E', part = 'z' WHERE id = 5", "1A 5E 6F"),
    (
        """MERGE INTO t USING (VALUES (1, 'm'), (7, 'g')) s(id, name) ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET name = s.name
        WHEN NOT MATCHED THEN INSERT (id, name) VALUES (id, name) WHEN NOT MATCHED BY SOURCE AND id = 6 THEN DELETE""",
        "1m 5E 7g",
    ),
    ("OPTIMIZE t ZORDER BY (id, name)", "1m 5E 7g"),
    ("TRUNCATE TABLE t", ""),
    ("RESTORE t TO VERSION AS OF 7", "1m 5E 7g"),
    ("ALTER TABLE t ADD CONSTRAINT positive CHECK (id > 0)", "1m 5E 7g"),
    ("ALTER TABLE t ADD COLUMN note STRING FIRST", "1m 5E 7g"),
    ("ALTER TABLE t SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name', 'tier' = 'gold')", "1m 5E 7g"),
    ("ALTER TABLE t RENAME COLUMN src TO origin", "1m 5E 7g"),
    ("ALTER TABLE t DROP COLUMN note", "1m 5E 7g"),
    ("COMMENT ON TABLE t IS 'people'", "1m 5E 7g"),
    ("COMMENT ON COLUMN t.name IS 'it\\'s a name'", "1m 5E 7g"),
    ("VACUUM t RETAIN 0 HOURS", "1m 5E 7g"),
]


def by_deltalake(folder):
    table = DeltaTable(folder)
    comments = [table.metadata().description, *(field.metadata.get("comment") for field in table.schema().fields)]
    return query(table), comments, next(table.history())["userMetadata"]


def by_pyiceberg(folder):
    table = StaticTable.from_metadata(str(folder))
    comments = [table.properties.get("comment"), *(field.doc for field in table.schema().fields)]
    return table.scan().to_arrow().to_pylist(), comments, table.current_snapshot().summary["userMetadata"]


@pytest.mark.parametrize(("kind", "read"), [("delta", by_deltalake), ("iceberg", by_pyiceberg)])
def test_another_engine_agrees_after_each_statement(inlet, kind, read):
    inlet.settings["spark.databricks.delta.retentionDurationCheck.enabled"] = "false"
    inlet.run(
        f"CREATE TABLE t (id INT, name STRING, part STRING, src STRING) USING {kind} PARTITIONED BY (part) LOCATION 't'"
    )
    (inlet.home / "in.csv").write_text("id,name,part\n1,a,x\n2,b,x\n3,c,y\n")
    for step, (sql, wanted) in enumerate(STEPS):
        if sql == "resend":
            (inlet.home / "in.csv").write_text("id,name,part\n1,A,x\n6,F,y\n")
        inlet.settings[f"spark.databricks.{kind}.commitInfo.userMetadata"] = str(step)
        inlet.run(LOAD if sql == "resend" else sql)
        rows, comments, mark = read(inlet.home / "t")
        rows.sort(key=lambda row: row["id"])
        assert (" ".join(f"{row['id']}{row['name']}" for row in rows), mark) == (wanted, str(step)), sql
        assert rows == inlet.run("SELECT * FROM t ORDER BY id"), sql
    assert comments == ["people", None, "it's a name", None, None]


def test_vacuum_spares_a_stream_that_died_before_its_marker_and_whose_commit_is_cleaned_up(inlet):
    (inlet.home / "in").mkdir()
    (inlet.home / "in/a.json").write_text('{"n": 1}')
    inlet.run("""CREATE STREAMING TABLE t LOCATION 't' TBLPROPERTIES (delta.logRetentionDuration = 'interval 0 days')
                 AS SELECT n FROM STREAM read_files('in', format => 'json'); COMMENT ON TABLE t IS 'later'""")
    log = inlet.home / "t/_delta_log"
    [marker] = log.glob("_inlet/stream.*.started.parquet")
    marker.unlink()
    DeltaTable(inlet.home / "t").create_checkpoint()
    for commit in sorted(log.glob("*.json"))[:-1]:
        commit.unlink()
    for segment in log.glob("_inlet/segment-*"):
        os.utime(segment, (0, 0))
    assert inlet.rows("VACUUM t; REFRESH STREAMING TABLE t; SELECT count(*) FROM t")[-1] == (1,)
