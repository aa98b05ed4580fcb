"""The parts that plan.yaml names: a linear model with 1 MB of weights, in NumPy."""

import numpy as np
from openfl.federated import DataLoader, TaskRunner
from openfl.utilities import TensorKey

WIDTH, SAMPLES = 500, 64


class Data(DataLoader):
    def get_feature_shape(self):
        return [WIDTH]

    def get_train_data_size(self):
        return SAMPLES

    def get_valid_data_size(self):
        return SAMPLES

    def get_batch(self):
        return np.random.default_rng().standard_normal((SAMPLES, WIDTH), dtype=np.float32)


class Runner(TaskRunner):
    """Learns to give back its input."""

    def initialize_tensorkeys_for_functions(self):
        pass

    def get_tensor_dict(self, with_opt_vars):
        return {"weights": np.zeros((WIDTH, WIDTH), dtype=np.float32)}

    def get_required_tensorkeys_for_function(self, func_name, **kwargs):
        return [TensorKey("weights", "GLOBAL", 0, False, ("model",))]

    def validate(self, col_name, round_num, input_tensor_dict):
        batch = self.data_loader.get_batch()
        score = -((batch @ input_tensor_dict["weights"] - batch) ** 2).mean()
        return {TensorKey("score", col_name, round_num, True, ("metric", "validate_agg")): np.array(score)}, {}

    def train(self, col_name, round_num, input_tensor_dict):
        weights = self.improve(input_tensor_dict["weights"])
        return {TensorKey("weights", col_name, round_num, False, ("trained",)): weights}, {}

    def improve(self, weights):
        batch = self.data_loader.get_batch()
        return weights - 0.1 * batch.T @ (batch @ weights - batch) / SAMPLES


class LeakyRunner(Runner):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.history = []

    def improve(self, weights):
        self.history.append(weights.copy())  # the leak: 1 MB a round
        return super().improve(weights)
