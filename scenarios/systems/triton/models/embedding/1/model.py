import numpy as np
from base_model import WIDTH, BaseModel, weights


class TritonPythonModel(BaseModel):
    def initialize(self, args):
        self.table = weights(50_000, WIDTH)

    def infer(self, batch):
        return self.table[batch.view(np.uint32) % len(self.table)].mean(axis=1)
