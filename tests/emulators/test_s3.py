"""Uploads through the real s3fs, to moto's S3 server on loopback."""

import pytest

from tests.support.cli import harness
from tests.support.results import run, save, workload

pytestmark = pytest.mark.emulators


@pytest.fixture
def s3(monkeypatch):
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in (settings | {"ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port())}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    client = boto3.client("s3")
    client.create_bucket(Bucket="runs")
    yield client
    server.stop()


def test_a_run_arrives_whole_and_a_browser_would_show_its_page(s3, tmp_path):
    folder = save(run(workload()), tmp_path / "monday")
    (folder / "b[1].txt").write_text("not a pattern")
    done = harness("report", folder, "--upload", "s3://runs/memory")
    assert done.returncode == 0, done.stderr
    keys = {each["Key"] for each in s3.list_objects_v2(Bucket="runs")["Contents"]}
    assert keys == {f"memory/monday/{path.relative_to(folder)}" for path in folder.rglob("*") if path.is_file()}
    page = s3.get_object(Bucket="runs", Key="memory/monday/index.html")
    assert (page["ContentType"], page["Body"].read()) == ("text/html", (folder / "index.html").read_bytes())


def test_a_mistyped_bucket_is_refused_and_not_created(s3, tmp_path):
    done = harness("report", save(run(workload()), tmp_path / "monday"), "--upload", "s3://rnus/memory")
    assert (done.returncode, "Cannot upload to s3://rnus" in done.stderr) == (2, True)
    assert [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]] == ["runs"]
