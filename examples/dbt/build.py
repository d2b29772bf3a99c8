"""Runs dbt in inlet's session: `inlet run build.py [DBT ARGUMENT]...`, in this folder."""

import sys

from dbt.cli.main import dbtRunner

sys.exit(not dbtRunner().invoke(["build", *sys.argv[1:]]).success)
