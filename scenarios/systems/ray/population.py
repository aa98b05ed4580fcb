"""Usage: population.py FOLDER [--leak]. Population-based training of four trials, until it is stopped."""

import random
import sys
import time

import ray
from ray import tune
from ray._private.node import Node
from ray.tune.logger import TBXLoggerCallback
from ray.tune.schedulers import PopulationBasedTraining


class Climber(tune.Trainable):
    def setup(self, config):
        self.score = 0.0

    def step(self):
        time.sleep(0.05)  # in place of an epoch
        self.score += self.config["rate"] * random.random()
        return {"score": self.score}

    def save_checkpoint(self, folder):
        return {"score": self.score}

    def load_checkpoint(self, checkpoint):
        self.score = checkpoint["score"]

    def reset_config(self, config):
        return True


class ForgetfulLogger(TBXLoggerCallback):
    """A leak that Ray once had: a trial that restarts gets a new writer, and the old one stays open."""

    def log_trial_start(self, trial):
        self._trial_writer.pop(trial, None)
        super().log_trial_start(trial)


class Progress(tune.Callback):
    """Ends a round after every ten results, so that growth is judged by the work done and not by the clock."""

    results = 0

    def on_trial_result(self, iteration, trials, trial, result):
        self.results += 1
        if self.results % 10 == 0:
            print(f"{self.results} results: {trial} scored {result['score']:.2f}", flush=True)


folder = sys.argv[1]
logger = ForgetfulLogger() if "--leak" in sys.argv else TBXLoggerCallback()

# Even without a dashboard or usage statistics, this would start a process that queries cloud metadata addresses.
Node.start_api_server = lambda *args, **kwargs: None
ray.init(address="local", num_cpus=2, object_store_memory=100_000_000, include_dashboard=False, _temp_dir=folder)

# With a shorter interval, Tune keeps starting workers that it ends once they have loaded, and each looks like a leak.
scheduler = PopulationBasedTraining(
    time_attr="training_iteration", perturbation_interval=10, hyperparam_mutations={"rate": tune.uniform(0.1, 1)}
)
tune.Tuner(
    Climber,
    tune_config=tune.TuneConfig(metric="score", mode="max", scheduler=scheduler, num_samples=4, reuse_actors=True),
    run_config=tune.RunConfig(
        storage_path=f"{folder}/results",
        callbacks=[logger, Progress()],
        checkpoint_config=tune.CheckpointConfig(num_to_keep=4),
        verbose=0,
    ),
).fit()
