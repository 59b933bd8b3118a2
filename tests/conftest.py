import os

# Many tests compare with ONNX Runtime, which would otherwise report its use to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
