"""Unity Catalog, against an independent server."""

import json
import re
import uuid

import duckdb
import pytest
from deltalake import DeltaTable
from duckdb_extensions import import_extension
from web import Proxy, Reply

MANAGED = """CREATE TABLE c.s.managed (id INT, desc STRING)
    TBLPROPERTIES ('delta.feature.catalogManaged' = 'supported') USING delta"""
COPY = "COPY INTO managed BY POSITION FROM 'in' FILEFORMAT = CSV"


@pytest.fixture
def catalog(unity, inlet):
    """The server's name for a new catalog, which the shell knows as `c` and has the schema `s`."""
    name = f"c{uuid.uuid4().hex}"
    inlet.settings |= {
        "spark.sql.catalog.c": "io.unitycatalog.spark.UCSingleCatalog",
        "spark.sql.catalog.c.uri": unity.endpoint,
        "spark.sql.catalog.c.token": "unchecked",
        "spark.sql.catalog.c.warehouse": name,
        "spark.sql.defaultCatalog": "c",
    }
    inlet.run("CREATE CATALOG c; CREATE SCHEMA s COMMENT 'sales'")
    return name


def duck(unity, catalog, sql):
    def respell(request):
        """The server lists an INT of a managed table as `integer`, which DuckDB does not know."""
        reply = proxy.forward(request)
        return Reply(
            reply.status, re.sub(rb'"type_text":"[^"]*', lambda text: text[0].replace(b"integer", b"int"), reply.body)
        )

    proxy = Proxy(unity.port)
    proxy.intercept = respell
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for extension in ["httpfs", "delta", "unity_catalog"]:
        import_extension(extension, con=connection)
        connection.load_extension(extension)
    connection.sql(
        f"CREATE SECRET (TYPE unity_catalog, TOKEN 'unchecked', ENDPOINT '{proxy.endpoint}', AWS_REGION 'us-east-1')"
    )
    connection.sql(f"ATTACH '{catalog}' AS c (TYPE unity_catalog, DEFAULT_SCHEMA 's')")
    rows = connection.execute(sql).fetchall()
    proxy.stop()
    return rows


def test_the_block_that_databricks_prints_works_as_a_properties_file(inlet, unity, catalog):
    block = inlet.settings | {
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "io.unitycatalog.spark.UCSingleCatalog",
        "spark.jars.packages": "io.delta:delta-spark_2.13:4.0.0",
    }
    (inlet.home / "block").write_text("".join(f'"{key}": "{value}",\n' for key, value in block.items()))
    inlet.settings, inlet.arguments = {}, ["--properties-file=block"]
    assert inlet.rows("SHOW CATALOGS; SHOW SCHEMAS LIKE 's'; SELECT current_catalog()") == [
        ("c",),
        ("main",),
        ("s",),
        ("c",),
    ]
    assert inlet.messages == [] and not (inlet.home / "inlet-warehouse").exists()


def test_a_managed_table_takes_more_commits_than_the_backlog_holds(inlet, unity, catalog):
    inserts = "".join(f"INSERT INTO c.s.managed VALUES ({n}, 'row {n}');" for n in range(25))
    inlet.run(
        f"""{MANAGED}; {inserts}
        SET spark.databricks.delta.commitInfo.userMetadata=mend
        USE s; DELETE FROM managed WHERE id > 2; UPDATE managed SET desc = upper(desc) WHERE id = 1;
        CREATE TABLE copy PARTITIONED BY (id)
            AS SELECT *, array(named_struct('m', map(id, desc))) AS nested FROM managed;
        INSERT OVERWRITE copy SELECT * FROM copy WHERE id > 0"""
    )
    rows = [(0, "row 0"), (1, "ROW 1"), (2, "row 2")]
    assert inlet.rows("SELECT * FROM s.managed ORDER BY id") == rows
    assert duck(unity, catalog, "SELECT * FROM c.s.managed ORDER BY id") == rows
    assert inlet.rows("SELECT id, nested[0].m[id] FROM s.copy ORDER BY id") == rows[1:]
    assert inlet.rows("SELECT version, userMetadata FROM (DESCRIBE HISTORY s.managed) LIMIT 1") == [(27, "mend")]
    assert inlet.rows("SELECT count(*) FROM s.managed VERSION AS OF 25") == [(25,)]
    assert unity.call(f"tables/{catalog}.s.managed")["table_type"] == "MANAGED"


def test_racing_loads_into_a_managed_table_leave_every_row_once(inlet, unity, catalog):
    inlet.run(MANAGED.replace("'supported'", "'supported', 'delta.checkpointInterval' = 5"))
    (inlet.home / "in").mkdir()
    for turn in range(5):
        loaders = []
        for n in range(turn * 4, turn * 4 + 4):
            (inlet.home / "arriving").write_text(f"{n},x\n")
            (inlet.home / "arriving").rename(inlet.home / f"in/{n}.csv")
            loaders.append(inlet.start(f"USE s; {COPY}"))
        for loader in loaders:
            inlet.finish(loader)
    assert duck(unity, catalog, "SELECT id FROM c.s.managed ORDER BY id") == [(n,) for n in range(20)]
    assert inlet.rows(f"USE s; {COPY}") == [(0, 0, 0, 0, 20, 0)]
    location = unity.call(f"tables/{catalog}.s.managed")["storage_location"].removeprefix("file://")
    assert list((inlet.home / location / "_delta_log").glob("*.checkpoint*"))


@pytest.mark.parametrize(
    "sql",
    [
        "ALTER TABLE managed ADD COLUMN more INT",
        "ALTER TABLE managed SET TBLPROPERTIES ('a' = 'b')",
        "INSERT WITH SCHEMA EVOLUTION INTO managed BY NAME SELECT 1 AS more",
        "OPTIMIZE managed",
        "VACUUM managed",
        "CREATE TABLE other SHALLOW CLONE managed",
        "CREATE TABLE other (id INT DEFAULT 1)",
        "CREATE TABLE other (id INT, CONSTRAINT positive CHECK (id > 0))",
    ],
)
def test_what_databricks_forbids_is_refused_before_anything_is_written(inlet, unity, catalog, sql):
    inlet.run(MANAGED)
    before = sorted(unity.root.rglob("*"))
    assert inlet.error(f"USE s; {sql}").startswith("[UNSUPPORTED_FEATURE")
    assert sorted(unity.root.rglob("*")) == before


def test_an_external_table_joins_with_embedded_tables_and_files(inlet, unity, catalog):
    folder = unity.external / catalog
    (inlet.home / "ages.json").write_text('{"id": 1, "age": 30}')
    rows = inlet.rows(
        f"""CREATE TABLE c.s.ext (id INT, desc STRING, d DECIMAL(5, 2)) USING delta
            PARTITIONED BY (id) LOCATION '{folder}';
        INSERT INTO c.s.ext VALUES (1, 'one', 1.5);
        CREATE TABLE main.default.names AS SELECT 1 AS id, 'ann' AS name;
        SELECT desc, name, age FROM s.ext JOIN main.default.names USING (id) JOIN json.`ages.json` USING (id)"""
    )
    assert rows[-1] == ("one", "ann", 30)
    columns = unity.call(f"tables/{catalog}.s.ext")["columns"]
    assert [column["type_text"] for column in columns] == ["int", "string", "decimal(5,2)"]
    assert json.loads(columns[0]["type_json"]) == {"name": "id", "type": "integer", "nullable": True, "metadata": {}}
    assert inlet.rows("DROP TABLE s.ext; SHOW TABLES IN s") == [] and DeltaTable(folder).version() == 1
    assert "no permission" in inlet.error("SELECT * FROM s.ext")
    assert inlet.rows(f"CREATE TABLE s.again LOCATION '{folder}'; SELECT desc FROM s.again") == [("one",)]


@pytest.mark.parametrize(
    ("first_write", "failure"),
    [
        ("INSERT INTO s.t SELECT 1 WHERE false", None),
        ("CREATE TABLE delta.`{}` AS SELECT 1L AS id WHERE false", None),
        ("CREATE TABLE delta.`{}` AS SELECT 'text' AS id WHERE false", "[DELTA_CREATE_TABLE_SCHEME_MISMATCH]"),
    ],
)
def test_a_registered_table_is_initialised_by_its_first_write(inlet, unity, catalog, first_write, failure):
    folder = unity.external / catalog
    column = {
        "name": "id",
        "type_name": "LONG",
        "type_text": "bigint",
        "type_json": '"long"',
        "position": 0,
        "nullable": True,
    }
    table = {"name": "t", "catalog_name": catalog, "schema_name": "s", "columns": [column]}
    unity.call(
        "tables",
        table | {"table_type": "EXTERNAL", "data_source_format": "DELTA", "storage_location": f"file://{folder}"},
    )
    assert inlet.error("SELECT * FROM s.t").startswith("[DELTA_TABLE_NOT_INITIALIZED]")
    inlet.run(first_write.format(folder))
    if failure:
        assert inlet.error("INSERT INTO s.t VALUES (1)").startswith(failure)
    else:
        assert inlet.rows("INSERT INTO s.t VALUES (7); SELECT id FROM s.t") == [(1, 1), (7,)]


def test_a_volume_is_a_source(inlet, unity, catalog):
    (unity.external / catalog).mkdir()
    (unity.external / catalog / "a.csv").write_text("1,one\n")
    inlet.run(f"{MANAGED}; CREATE EXTERNAL VOLUME s.v LOCATION '{unity.external / catalog}'")
    inlet.run("COPY INTO s.managed BY POSITION FROM '/Volumes/c/s/v' FILEFORMAT = CSV")
    assert inlet.rows("SELECT file_path, row_count FROM load_history(TABLE(s.managed))") == [
        ("dbfs:/Volumes/c/s/v/a.csv", 1)
    ]
    assert inlet.rows("SELECT table_name, column_name FROM information_schema.columns") == [
        ("managed", "id"),
        ("managed", "desc"),
    ]
