"""Starts a Unity Catalog server and an Iceberg REST catalog on loopback."""

import json
import subprocess
import time
import urllib.request
from pathlib import Path
from typing import Any

from servers import Server, free_port


class Unity(Server):
    """olai-uc-server. It is given only local paths, as it would call the real cloud to vend for any other."""

    def __init__(self, folder: Path) -> None:
        self.root = folder / "data"
        self.external = self.root / "external"
        self.external.mkdir(parents=True)
        config = {"local_storage": {"allowed-roots": [str(self.root)]}}
        (folder / "uc.yaml").write_text(json.dumps(config | {"managed_storage_root": f"file://{self.root}/managed"}))
        super().__init__(folder, "uc-server serve --host 127.0.0.1 --port {port} --no-ui --config uc.yaml", {})
        self.endpoint = f"http://127.0.0.1:{self.port}"
        role = {"role_arn": "arn:aws:iam::000000000000:role/unused"}
        self.call("credentials", {"name": "unused", "purpose": "STORAGE", "aws_iam_role": role})
        self.call("external-locations", {"name": "disk", "url": f"file://{self.external}", "credential_name": "unused"})

    def call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        url = f"{self.endpoint}/api/2.1/unity-catalog/{path}"
        with urllib.request.urlopen(urllib.request.Request(url, data, {"content-type": "application/json"})) as reply:
            return json.load(reply)


class IcebergRest(Server):
    """SeaweedFS, which has an Iceberg catalog beside its S3 API."""

    KEY, SECRET = "inlet-key", "inlet-secret"

    def __init__(self, folder: Path) -> None:
        ports = {
            f"{part}.port{kind}": free_port() for part in ["master", "volume", "filer", "s3"] for kind in ["", ".grpc"]
        }
        flags = " ".join(f"-{name}={port}" for name, port in ports.items())
        command = (
            f"weed server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -filer -s3 {flags} -s3.port.iceberg={{port}} "
            "-master.volumeSizeLimitMB=64 -volume.max=40 -master.telemetry=false"
        )
        super().__init__(folder, command, {"AWS_ACCESS_KEY_ID": self.KEY, "AWS_SECRET_ACCESS_KEY": self.SECRET})
        self.properties = {
            "uri": f"http://127.0.0.1:{self.port}",
            "s3.endpoint": f"http://127.0.0.1:{ports['s3.port']}",
            "s3.access-key-id": self.KEY,
            "s3.secret-access-key": self.SECRET,
            "s3.region": "us-east-1",
        }
        shell = ["weed", "shell", f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}"]
        script = (
            "s3tables.bucket -create -name warehouse -account 000000000000\ns3tables.bucket -list -account 000000000000"
        )
        for _ in range(60):
            done = subprocess.run(shell, input=script, cwd=folder, text=True, capture_output=True, timeout=120)
            if "bucket/warehouse" in done.stdout:
                return
            time.sleep(0.5)
        self.stop()
        raise RuntimeError(f"SeaweedFS made no table bucket: {done.stdout}{done.stderr}")
