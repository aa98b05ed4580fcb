"""Federated averaging of a linear model, between one aggregator and its collaborators."""

import argparse
import socket
import time

import numpy as np

FEATURES, OUTPUTS, EXAMPLES = 512, 512, 64
ROUND_S = 0.3


def receive_weights(peer: socket.socket) -> np.ndarray | None:
    """None when the peer has left."""
    weights = np.empty((FEATURES, OUTPUTS), np.float32)
    unfilled = memoryview(weights).cast("B")
    while unfilled:
        if not (count := peer.recv_into(unfilled)):
            return None
        unfilled = unfilled[count:]
    return weights


def aggregate(port: int, collaborators: int, rounds: int) -> None:
    with socket.create_server(("127.0.0.1", port)) as listener:
        print("aggregator is listening")
        peers = [listener.accept()[0] for _ in range(collaborators)]
    weights = np.zeros((FEATURES, OUTPUTS), np.float32)
    for number in range(1, rounds + 1):
        for peer in peers:
            peer.sendall(weights.tobytes())
        updates = [receive_weights(peer) for peer in peers]
        if any(update is None for update in updates):
            raise SystemExit("a collaborator left")
        weights = np.mean(updates, axis=0)
        print(f"round {number} done")


def collaborate(port: int, seed: int) -> None:
    truth = np.random.default_rng(0).standard_normal((FEATURES, OUTPUTS), dtype=np.float32)
    inputs = np.random.default_rng(seed).standard_normal((EXAMPLES, FEATURES), dtype=np.float32)
    targets = inputs @ truth
    with socket.create_connection(("127.0.0.1", port)) as aggregator:
        while (weights := receive_weights(aggregator)) is not None:
            errors = inputs @ weights - targets
            weights -= 0.01 * inputs.T @ errors / EXAMPLES
            print(f"loss {np.mean(errors**2):.4g}")
            time.sleep(ROUND_S)
            aggregator.sendall(weights.tobytes())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("role", choices=["aggregator", "collaborator"])
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--collaborators", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--id", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.role == "aggregator":
        aggregate(arguments.port, arguments.collaborators, arguments.rounds)
    else:
        collaborate(arguments.port, arguments.id)
