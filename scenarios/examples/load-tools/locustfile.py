import os

from locust import FastHttpUser, constant_throughput, task


class Visitor(FastHttpUser):
    wait_time = constant_throughput(50)

    @task
    def visit(self) -> None:
        self.client.get(os.environ["URL"])
