from base_model import WIDTH, BaseModel, weights


class TritonPythonModel(BaseModel):
    def initialize(self, args):
        self.layer = weights(WIDTH, WIDTH)
        self.seen = []

    def infer(self, batch):
        self.seen.append(batch.copy())  # the leak: 4 KiB for a batch of eight
        return batch @ self.layer
