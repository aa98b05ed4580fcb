"""What other programs really do, at their boundary. The engine and ssh here are stand-ins that answer as theirs do."""

import json
import os
import platform
import subprocess
import sys

from harness.runtimes.mailbox import Mailbox
from harness.sampler.sources.heap_meters import _why_no_answer
from harness.targets.containers.compose import _with_own_names
from tests.support import cli

# As `docker compose config` prints it.
RESOLVED_STACK = """
name: shop
services: {db: {image: postgres}}
networks: {default: {name: shop_default}}
volumes:
  data: {name: shop_data}
  theirs: {name: shop_theirs, external: true}
  chosen: {name: reference-data}
"""
SIDECAR = """#!/bin/sh
case $1 in
  info) echo '{info}' ;;
  image) echo '[{{"Config": {{"Env": []}}}}]' ;;
  create) echo 1234 ;;
  cp) echo "Could not find the file" >&2; exit 1 ;;
  run) touch {started} ;;
esac
"""


def test_a_resolved_stack_gets_volumes_and_networks_of_its_own(tmp_path):
    (tmp_path / "stack.yaml").write_text(RESOLVED_STACK)
    assert _with_own_names(tmp_path / "stack.yaml", "harness-1") == {
        "volumes": {"data": {"name": "harness-1_data"}},
        "networks": {"default": {"name": "harness-1_default"}},
    }


def test_an_engine_in_a_sidecar_starts_no_container_on_an_empty_workdir(tmp_path):
    info = json.dumps({"Name": platform.node(), "KernelVersion": platform.release(), "ServerVersion": "27"})
    (tmp_path / "docker").write_text(SIDECAR.format(info=info, started=tmp_path / "started"))
    (tmp_path / "docker").chmod(0o755)
    server = {"name": "s", "container": {"image": "app", "engine": "docker"}, "command": "serve ${{ workdir }}/db"}
    workload = {"duration": "5s", "setup": ["touch ${{ workdir }}/db"], "servers": [server]}
    run = cli.run(tmp_path, workload, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert run.code == 3 and "docker cannot see" in run.output and not (tmp_path / "started").exists(), run.output


def test_the_advice_of_openssh_is_not_given_as_the_reason_for_a_lost_link(tmp_path):
    ssh = """sh -c 'echo "Permission denied" >&2; echo "** The server may need to be upgraded." >&2; exit 255' ssh"""
    run = cli.run(tmp_path, {"clients": [{"name": "c", "host": "node1", "command": "true"}]}, env={"HARNESS_SSH": ssh})
    assert run.code == 3 and "Permission denied" in run.output and "upgraded" not in run.output, run.output


def test_a_python_that_ignores_the_hook_is_told_of_its_flags_and_not_of_node(tmp_path):
    mailbox = Mailbox(tmp_path / "hook")
    command = [sys.executable, "-I", "-c", "print(flush=True); input()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env={**os.environ, "PYTHONPATH": str(mailbox.folder)}, **pipes) as python:
        python.stdout.readline()
        why = _why_no_answer(python.pid, mailbox).why
        python.communicate(b"\n")
    assert "-I" in why and "Node" not in why
