"""Runs the inlet binary with no access to the caller's credentials."""

import json
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Shell:
    home: Path
    settings: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    arguments: list[str] = field(default_factory=list)
    # The notices, and any error, of the last run.
    messages: list[dict[str, Any]] = field(default_factory=list)

    def start(self, sql: str, *before: str) -> subprocess.Popen[str]:
        """`before` is a command that runs the binary, such as `strace`."""
        return self.launch("-c", sql, before=before)

    def launch(self, *arguments: str, before: tuple[str, ...] = ()) -> subprocess.Popen[str]:
        settings = [f"--conf={key}={value}" for key, value in self.settings.items()]
        environment = {"HOME": str(self.home), "PATH": os.defpath, "AWS_EC2_METADATA_DISABLED": "true"}
        # A request that strays beyond loopback ends at a closed port.
        environment |= {"ALL_PROXY": "http://127.0.0.1:1", "NO_PROXY": "127.0.0.1,localhost"}
        return subprocess.Popen(
            [*before, os.environ["INLET"], "-q", "--format=ndjson", *settings, *self.arguments, *arguments],
            cwd=self.home,
            env=environment | self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, process: subprocess.Popen[str], code: int = 0) -> list[dict[str, Any]]:
        output, messages = process.communicate(timeout=300)
        assert process.returncode == code, messages or output
        self.messages = [json.loads(line) for line in messages.splitlines()]
        return [json.loads(line) for line in output.splitlines()]

    def run(self, sql: str) -> list[dict[str, Any]]:
        """The rows of every statement."""
        return self.finish(self.start(sql))

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return [tuple(row.values()) for row in self.run(sql)]

    def error(self, sql: str) -> str:
        self.finish(self.start(sql), code=1)
        return "[{class}] {message}".format(**self.messages[-1])
