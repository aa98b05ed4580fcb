"""Usage: client.py http|grpc HOST:PORT. Makes a new connection for each request, as Triton's own client test does."""

import importlib
import sys

import numpy as np

protocol, address = sys.argv[1:]
triton = importlib.import_module(f"tritonclient.{protocol}")
batch = np.ones((8, 128), dtype=np.float32)

while True:
    with triton.InferenceServerClient(address) as client:
        tensor = triton.InferInput("INPUT", batch.shape, "FP32").set_data_from_numpy(batch)
        assert client.infer("linear", [tensor]).as_numpy("OUTPUT").shape == batch.shape
