"""OpenVINO, imported with its telemetry off. Import it from here and nowhere else."""

import sys

# Importing OpenVINO starts its telemetry, unless that package cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402
import openvino.opset13 as ops  # noqa: E402

__all__ = ["openvino", "ops"]
