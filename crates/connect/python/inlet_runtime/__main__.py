"""`run FILE [ARGUMENT]...` runs a script or a notebook, `declare FILE...` a pipeline's files, and `work` UDFs."""

import importlib
import importlib.util
import sys

if importlib.util.find_spec("pyspark") is None:
    sys.exit(f"{sys.executable} has no PySpark. Install it with `pip install pyspark-client`, or give --python.")

MODULES = {"run": "run", "declare": "declare", "work": "worker"}
action, *arguments = sys.argv[1:]
importlib.import_module(f"inlet_runtime.{MODULES[action]}").main(arguments)
