"""A training loop, on the GPU if there is one, until it is stopped."""

import argparse
import itertools
import resource
import time

import psutil
import torch
from torch import nn

from harness.integrations.torch import OOMObserver

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--traces", required=True, help="the folder for OOMObserver's files")
parser.add_argument("--keep-losses", action="store_true", help="keep each step's loss with its graph")
parser.add_argument("--run-out", action="store_true", help="enlarge the batch until 400 MB no longer suffice")
options = parser.parse_args()

device = "cuda" if torch.cuda.is_available() else "cpu"
model = nn.Sequential(nn.Linear(128, 512), nn.ReLU(), nn.Linear(512, 128)).to(device)
optimizer = torch.optim.Adam(model.parameters())
losses = []


def step(batch_size):
    batch, held_out = torch.randn(2, batch_size, 128, device=device)
    optimizer.zero_grad()
    nn.functional.mse_loss(model(batch), batch).backward()
    optimizer.step()
    # No backward pass frees this loss's graph, so whoever keeps the loss keeps the activations.
    return nn.functional.mse_loss(model(held_out), held_out)


def allow_only(more_bytes):
    if device == "cuda":
        torch.cuda.set_per_process_memory_fraction(more_bytes / torch.cuda.mem_get_info()[1])
    else:
        limit = psutil.Process().memory_info().vms + more_bytes
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


with OOMObserver(options.traces):
    if options.run_out:
        allow_only(400_000_000)
    for number in itertools.count():
        loss = step(int(32 * 1.5**number) if options.run_out else 32)
        if options.keep_losses:
            losses.append(loss)  # the leak: loss.item() was meant
        if number % 100 == 0:
            print(f"step {number}: loss {loss.item():.4f}", flush=True)
        time.sleep(0.02)  # in place of a data loader
