"""federation.py server ADDRESS ROUNDS, or client ADDRESS: federated averaging of a linear model with Flower.

With LEAK set, the strategy keeps every reply: 1.6 MB a round with two clients, for at most 200 rounds.
"""

import os
import sys
import time

import numpy as np
from flwr.client import NumPyClient
from flwr.compat.client.app import start_client
from flwr.compat.server.app import start_server
from flwr.server import ServerConfig
from flwr.server.strategy import FedAvg

FEATURES, ROWS, MOST_KEPT = 100_000, 16, 200


class Trainer(NumPyClient):
    def __init__(self) -> None:
        self.rows = np.random.default_rng().normal(size=(ROWS, FEATURES))

    def get_parameters(self, config):
        return [np.zeros(FEATURES)]

    def fit(self, parameters, config):
        (weights,) = parameters
        time.sleep(0.2)  # stands in for the rest of an epoch
        return [weights - self.rows.T @ (self.rows @ weights - 1) / FEATURES / ROWS], ROWS, {}


class Averaging(FedAvg):
    def __init__(self) -> None:
        super().__init__(fraction_evaluate=0)
        self.replies = []

    def aggregate_fit(self, server_round, results, failures):
        if os.environ.get("LEAK") and len(self.replies) < MOST_KEPT:
            self.replies.append(results)
        print(f"round {server_round} done")
        return super().aggregate_fit(server_round, results, failures)


if sys.argv[1] == "server":
    start_server(server_address=sys.argv[2], config=ServerConfig(num_rounds=int(sys.argv[3])), strategy=Averaging())
else:
    start_client(server_address=sys.argv[2], client=Trainer().to_client(), insecure=True)
