"""The projects in `examples/`, run by the wheel's `inlet`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

INLET = Path(sys.executable).with_name("inlet")


@pytest.fixture
def inlet(request, tmp_path):
    """Runs in a copy of the example that the test names."""
    shutil.copytree(Path(__file__).parents[2] / "examples" / request.param, tmp_path, dirs_exist_ok=True)

    def run(*arguments):
        done = subprocess.run([INLET, "--warehouse=lake", *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def rows(inlet, query):
    return sorted(tuple(json.loads(line).values()) for line in inlet("--format=ndjson", "-c", query).splitlines())


@pytest.mark.parametrize("inlet", ["notebook"], indirect=True)
def test_the_notebook_merges_each_file_once(inlet):
    for _ in range(2):
        assert "|North Shop|45   |" in inlet("run", "orders.py", "--mount=/Volumes/main/default/landing=landing")
    assert rows(inlet, "SELECT count_if(operation = 'MERGE') FROM (DESCRIBE HISTORY orders)") == [(1,)]


@pytest.mark.parametrize("inlet", ["python-pipeline"], indirect=True)
def test_the_pipeline_captures_changes(inlet, tmp_path):
    inlet("pipeline", "run")
    assert rows(inlet, "FROM gold") == [("Bern", 2)]
    (tmp_path / "landing/later.json").write_text('{"id": 3, "city": "graz", "operation": "update", "seq": 7}')
    inlet("pipeline", "run")
    assert rows(inlet, "FROM gold") == [("Bern", 1), ("Graz", 1)]
    assert rows(inlet, "SELECT city, __START_AT FROM silver WHERE id = 3") == [("Bern", 3), ("Graz", 7)]


@pytest.mark.parametrize("inlet", ["dbt"], indirect=True)
def test_the_dbt_project_builds_twice(inlet):
    for day in (1, 2):
        inlet("run", "build.py", "--vars", f"last_day: {day}")
    assert rows(inlet, "FROM shop.revenue") == [("north", 45), ("south", 20)]
    assert rows(inlet, "FROM shop.daily") == [(30, 1), (45, 2)]
    assert rows(inlet, "SELECT count(*) FROM shop.order_log") == [(4,)]
    history = "SELECT amount, dbt_valid_to IS NULL FROM shop.order_history WHERE id = 1"
    assert rows(inlet, history) == [(10, False), (15, True)]
