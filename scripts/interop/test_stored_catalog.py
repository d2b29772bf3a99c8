"""A catalog in the first shape of format 1 opens whole."""

import json
import sqlite3
from contextlib import closing


def test_a_catalog_without_functions_or_attributes_opens_and_gains_them(inlet):
    inlet.run("CREATE TABLE t AS SELECT 7 AS id; CREATE VIEW v (label) AS SELECT string(id) FROM t")
    path = inlet.home / "inlet-warehouse/catalog.sqlite"
    view = {
        "sql": "SELECT string(id) FROM t",
        "catalog": "main",
        "schema": "default",
        "columns": [["label", "string(id)"]],
        "comment": None,
        "pipeline": None,
    }
    with closing(sqlite3.connect(path, isolation_level=None)) as catalog:
        catalog.executescript("DROP TABLE functions; DROP TABLE attributes")
        catalog.execute("UPDATE tables SET view = ? WHERE name = 'v'", [json.dumps(view)])
    stored = path.read_bytes()

    assert inlet.rows("SELECT label FROM v; SHOW USER FUNCTIONS") == [("7",)]
    assert path.read_bytes() == stored
    inlet.run("CREATE FUNCTION twice(n INT) RETURN 2 * n")
    assert inlet.rows("SELECT twice(label) FROM v") == [(14,)]
