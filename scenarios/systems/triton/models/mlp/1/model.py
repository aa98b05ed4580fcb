from base_model import WIDTH, BaseModel, weights


class TritonPythonModel(BaseModel):
    def initialize(self, args):
        self.hidden, self.output = weights(WIDTH, 1024), weights(1024, WIDTH)

    def infer(self, batch):
        return (batch @ self.hidden).clip(min=0) @ self.output
