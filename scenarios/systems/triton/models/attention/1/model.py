import numpy as np
from base_model import WIDTH, BaseModel, weights


class TritonPythonModel(BaseModel):
    def initialize(self, args):
        self.keys, self.values = weights(2, 512, WIDTH)

    def infer(self, batch):
        scores = batch @ self.keys.T
        shares = np.exp(scores - scores.max(axis=1, keepdims=True))
        return shares / shares.sum(axis=1, keepdims=True) @ self.values
