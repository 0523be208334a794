"""Prints the image's Orthanc configuration. Its argument is the folder of weights."""

import json
import subprocess
import sys
from pathlib import Path

import json5

DEFAULTS = Path(__file__).resolve().parents[1] / "orthanc.json"


def main(weights: str) -> None:
    command = Path(sys.executable).with_name("orthanc-cbir")
    options = ["--explorer2", "--ohif", "--weights", weights]
    ours = json.loads(subprocess.check_output([command, "config", *options]))
    defaults = json5.loads(DEFAULTS.read_text("utf-8"))
    container = {
        # A published port makes every caller remote. No user is listed, and the base image
        # refuses to start until it is given one.
        "RemoteAccessAllowed": True,
        "AuthenticationEnabled": True,
        "StorageDirectory": "/var/lib/orthanc/db",
        "Cbir": defaults["Cbir"] | ours["Cbir"] | {"DataDirectory": "/var/lib/orthanc/cbir"},
    }
    print(json.dumps(defaults | ours | container, indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:])
