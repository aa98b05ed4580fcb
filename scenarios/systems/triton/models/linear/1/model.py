from base_model import WIDTH, BaseModel, weights


class TritonPythonModel(BaseModel):
    def initialize(self, args):
        self.layer = weights(WIDTH, WIDTH)

    def infer(self, batch):
        return batch @ self.layer
