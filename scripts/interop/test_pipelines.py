"""Pipelines under real faults."""

import random
import signal
import time

import pytest
from deltalake import DeltaTable
from shell import Shell

SQL = """
CREATE OR REFRESH STREAMING TABLE bronze AS SELECT n, key FROM STREAM read_files('../in', maxFilesPerTrigger => 3);
CREATE OR REFRESH STREAMING TABLE silver USING iceberg AS SELECT * FROM STREAM bronze WHERE n % 2 = 0;
CREATE OR REFRESH STREAMING TABLE latest FLOW AUTO CDC FROM STREAM bronze KEYS (key) SEQUENCE BY n STORED AS SCD TYPE 2;
CREATE OR REFRESH MATERIALIZED VIEW gold AS SELECT key, sum(n) AS total FROM silver GROUP BY key;
"""
TABLES = "".join(f"SELECT * FROM {table} ORDER BY ALL;" for table in ["bronze", "silver", "latest", "gold"])


def project(folder):
    folder.mkdir()
    (folder / "p.sql").write_text(SQL)
    (folder / "spark-pipeline.yml").write_text("name: p\nstorage: storage\nlibraries: [{glob: {include: p.sql}}]")
    return Shell(folder)


def deliver(folder, files):
    (folder / "in").mkdir(exist_ok=True)
    for n in files:
        (folder / "arriving").write_text("n,key\n" + "".join(f"{n * 10 + row},{row % 4}\n" for row in range(10)))
        (folder / "arriving").rename(folder / f"in/{n}.csv")


def clean_run(folder):
    clean = project(folder / "clean")
    clean.finish(clean.launch("pipeline", "run"))
    return clean.rows(TABLES)


def test_a_continuous_run_that_is_killed_at_random_ends_as_a_clean_one(tmp_path):
    shell, chance, versions = project(tmp_path / "killed"), random.Random(1), set()
    for turn in range(12):
        deliver(tmp_path, range(turn * 6, turn * 6 + 4))
        running = shell.launch("pipeline", "run", "--continuous", "--interval=0.1")
        time.sleep(chance.uniform(0.9, 1.2))
        deliver(tmp_path, range(turn * 6 + 4, turn * 6 + 6))
        time.sleep(chance.uniform(0, 0.8))
        running.kill()
        shell.finish(running, code=-signal.SIGKILL)
        versions.add(len(list(shell.home.rglob("_delta_log/*.json"))))
    shell.finish(shell.launch("pipeline", "run"))
    assert len(versions) > 3 and shell.rows(TABLES) == clean_run(tmp_path)


def test_two_runs_at_once_end_as_a_clean_one(tmp_path):
    shell = project(tmp_path / "raced")
    for turn in range(3):
        deliver(tmp_path, range(turn * 10, turn * 10 + 10))
        for running in [shell.launch("pipeline", "run") for _ in range(2)]:
            shell.finish(running)
    assert shell.rows(TABLES) == clean_run(tmp_path)
    [(location,)] = shell.rows("SELECT location FROM (DESCRIBE DETAIL bronze)")
    assert DeltaTable(location).count() == 300


@pytest.mark.parametrize(("flags", "code"), [(["--continuous"], 0), ([], 130)])
def test_sigterm_lets_the_batch_end(tmp_path, flags, code):
    shell = project(tmp_path / "stopped")
    deliver(tmp_path, range(600))
    running = shell.launch("pipeline", "run", *flags)
    while running.poll() is None and not list(shell.home.rglob("_delta_log/*2.json")):
        time.sleep(0.01)
    running.terminate()
    shell.finish(running, code)
    [(rows, files)] = shell.rows("SELECT count(*), count(DISTINCT _metadata.file_path) FROM bronze")
    assert 0 < rows < 6000 and rows % 30 == 0 and len(list(shell.home.rglob("part-*"))) == files


def test_targets_may_be_in_unity_where_a_new_column_is_rescued(tmp_path, unity):
    shell, spec = project(tmp_path / "unity"), "\ncatalog: streamed\nschema: fresh"
    shell.settings["spark.sql.catalog.streamed.uri"] = unity.endpoint
    shell.settings["spark.sql.catalog.streamed.token"] = "unchecked"
    shell.run("CREATE CATALOG streamed")
    (shell.home / "p.sql").write_text(SQL.replace("n, key FROM", "* FROM").replace("USING iceberg", ""))
    (shell.home / "spark-pipeline.yml").write_text((shell.home / "spark-pipeline.yml").read_text() + spec)
    deliver(tmp_path, [0])
    shell.finish(shell.launch("pipeline", "run"))
    (tmp_path / "in/wider.csv").write_text("n,key,more\n100,0,new\n")
    shell.finish(shell.launch("pipeline", "run"))
    assert "COLUMNS_RESCUED" in [message["class"] for message in shell.messages]
    assert shell.rows("SELECT _rescued_data:more FROM streamed.fresh.bronze WHERE n = 100") == [("new",)]
    shell.finish(shell.launch("pipeline", "run", "--full-refresh=gold,latest"))
    assert shell.rows("SELECT sum(total) FROM streamed.fresh.gold") == [(120,)]


def test_clean_source_is_refused_where_a_delete_cannot_be_conditional(inlet, minio, bucket):
    minio.client.put_object(Bucket=bucket, Key="in/1.csv", Body=b"n\n1\n")
    stream = f"CREATE OR REFRESH STREAMING TABLE t AS SELECT n, _object_metadata.tags FROM STREAM read_files('s3://{bucket}/in'"
    assert "`cleanSource`" in inlet.error(f"{stream}, cleanSource => 'DELETE')")
    assert inlet.rows(f"{stream}); REFRESH TABLE t; SELECT n, string(tags) FROM t") == [(1, "{}")]


def test_the_expectations_of_a_view_count_in_the_table_that_reads_it(tmp_path):
    shell = project(tmp_path / "checked")
    (shell.home / "p.sql").write_text("""
        CREATE TEMPORARY VIEW even (CONSTRAINT is_even EXPECT (n % 2 = 0) ON VIOLATION DROP ROW)
        AS SELECT n FROM STREAM read_files('../in');
        CREATE OR REFRESH STREAMING TABLE kept AS SELECT n FROM STREAM even WHERE n < 8""")
    deliver(tmp_path, [0])
    shell.finish(shell.launch("pipeline", "run"))
    counts = "details:flow_progress.data_quality.expectations[0].failed_records"
    query = f"SELECT sum(n) AS total, (SELECT max({counts}) FROM event_log(TABLE(kept))) AS failed FROM kept"
    assert shell.rows(query) == [(12, "5")]
