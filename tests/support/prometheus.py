"""A real Prometheus on loopback, filled with made-up days."""

import re
import subprocess
import time
from contextlib import contextmanager

from tests.support.tools import require

USER, PASSWORD = "ci", "s3cret-word"
_BCRYPT_OF_THE_PASSWORD = "$2b$04$abcdefghijklmnopqrstuuzQDw2v3CQSMowG.sq3X.nH1lfmlmQMW"


@contextmanager
def prometheus(folder, samples, *options, login=False):
    """Its URL. `samples` gives a series, a time and a value for each, metric by metric and in order of time."""
    with (folder / "samples.txt").open("w") as file:
        file.writelines(f"{series} {value} {moment}\n" for series, moment, value in samples)
        file.write("# EOF\n")
    backfill = [
        "tsdb",
        "create-blocks-from",
        "openmetrics",
        "--quiet",
        "--max-block-duration=200h",
        "samples.txt",
        "data",
    ]
    subprocess.run([require("promtool"), *backfill], cwd=folder, check=True, capture_output=True)
    (folder / "prometheus.yml").write_text("{}")
    (folder / "web.yml").write_text(f"basic_auth_users: {{{USER}: '{_BCRYPT_OF_THE_PASSWORD}'}}" if login else "{}")
    command = [require("prometheus"), "--web.listen-address=127.0.0.1:0", "--config.file=prometheus.yml", *options]
    command += ["--web.config.file=web.yml", "--storage.tsdb.path=data", "--storage.tsdb.retention.time=30d"]
    log = folder / "log"
    with log.open("w") as errors, subprocess.Popen(command, cwd=folder, stderr=errors) as server:
        try:
            while "ready to receive" not in (text := log.read_text()):
                assert server.poll() is None, text
                time.sleep(0.05)
            yield "http://" + re.search(r"address=(127\.0\.0\.1:[1-9]\d+)", text)[1]
        finally:
            server.kill()
