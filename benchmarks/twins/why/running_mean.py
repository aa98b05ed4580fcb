"""A running mean that is not detached keeps the graph of every step."""

import time

import torch

torch.set_num_threads(1)


class Norm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(128, 128)
        self.register_buffer("running", torch.zeros(128))

    def forward(self, batch):
        hidden = torch.tanh(self.linear(batch))
        self.running = 0.9 * self.running + 0.1 * hidden.mean(0)
        return hidden


MODEL = Norm()
while True:
    MODEL(torch.randn(64, 128))
    time.sleep(0.01)
