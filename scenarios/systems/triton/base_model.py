"""What the models share: each turns a batch of vectors into another."""

import numpy as np
import triton_python_backend_utils as triton

WIDTH = 128


def weights(*shape):
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32) / WIDTH**0.5


class BaseModel:
    @staticmethod
    def auto_complete_config(config):
        config.set_max_batch_size(8)
        config.add_input({"name": "INPUT", "data_type": "TYPE_FP32", "dims": [WIDTH]})
        config.add_output({"name": "OUTPUT", "data_type": "TYPE_FP32", "dims": [WIDTH]})
        return config

    def execute(self, requests):
        batches = (triton.get_input_tensor_by_name(request, "INPUT").as_numpy() for request in requests)
        return [triton.InferenceResponse([triton.Tensor("OUTPUT", self.infer(batch))]) for batch in batches]
