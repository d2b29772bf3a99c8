"""Starts `inlet worker` processes on loopback."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from shell import Shell


@dataclass
class Worker:
    process: subprocess.Popen[str]
    address: str


@contextmanager
def worker(shell: Shell, *arguments: str, before: tuple[str, ...] = ()) -> Iterator[Worker]:
    """One that has the shell's folder and environment, but none of its settings."""
    with Shell(shell.home, environment=shell.environment).launch("worker", *arguments, before=before) as process:
        try:
            assert process.stderr is not None
            greeting = process.stderr.readline()
            assert greeting.startswith("Listening on "), greeting
            yield Worker(process, greeting.split()[-1])
        finally:
            process.kill()
