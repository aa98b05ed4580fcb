"""Runs action.yml as GitHub's runner would: its own commands for real, with folders in place of artifacts."""

import json
import re
import shutil
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from fnmatch import fnmatch
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import yaml

from tests.support.project import environment

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
TOKEN = "a-token"


class GitHub:
    """One repository's workflow runs and artifacts."""

    def __init__(self, folder):
        self.folder, self.run_id, self.artifacts = folder, 1, []
        self.api_status, self.api_url = 200, None

    def keep(self, name, source, **run):
        kept = Path(shutil.copytree(source, self.folder / f"artifact-{len(self.artifacts)}"))
        origin = {"id": self.run_id, "head_branch": "main", "repository_id": 1, "head_repository_id": 1} | run
        created = f"2026-12-01T00:{len(self.artifacts):02}:00Z"
        self.artifacts.append(
            {"name": name, "expired": False, "created_at": created, "workflow_run": origin, "kept": str(kept)}
        )

    def kept(self, pattern, run_id=None):
        wanted = int(run_id or self.run_id)
        return [
            Path(a["kept"]) for a in self.artifacts if fnmatch(a["name"], pattern) and a["workflow_run"]["id"] == wanted
        ]


@contextmanager
def github_api(folder):
    github = GitHub(folder)

    class Api(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            allowed = url.path == "/repos/org/app/actions/artifacts" and TOKEN in self.headers["Authorization"]
            found = [each for each in github.artifacts if [each["name"]] == parse_qs(url.query)["name"]]
            self.send_response(github.api_status if allowed else 404)
            self.end_headers()
            self.wfile.write(json.dumps({"artifacts": found}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Api) as server:
        github.api_url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield github
        finally:
            server.shutdown()
            thread.join()


class Job:
    """`while_running` is called with the process of the step that runs the harness."""

    def __init__(self, github, workspace, variables=None, while_running=None, **inputs):
        self.github, self.workspace, self.while_running = github, workspace, while_running
        self.scratch = Path(tempfile.mkdtemp(dir=github.folder))
        given = {name: spec.get("default") for name, spec in ACTION["inputs"].items()} | inputs
        self.context = {f"inputs.{name}": value for name, value in given.items()} | {"github.token": TOKEN}
        self.variables, self.code, self.log = variables or {}, 0, ""
        self.summary = self.scratch / "summary.md"
        # The first two steps install Python and the harness, which the tests have already.
        for step in ACTION["runs"]["steps"][2:]:
            if self._is_due(step.get("if", "")):
                self._shell(step) if "run" in step else self._artifact_action(step)
        self.outputs = {name: self._fill(spec["value"]) for name, spec in ACTION["outputs"].items()}

    def _fill(self, text):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: self.context.get(match[1], ""), str(text))

    def _is_due(self, condition):
        needed = re.findall(r"steps\.\S+", condition)
        return (self.code == 0 or "always()" in condition) and all(self.context.get(name) for name in needed)

    def _shell(self, step):
        script, outputs = self.scratch / "step.sh", self.scratch / f"{step['id']}.outputs"
        script.write_text(self._fill(step["run"]))
        outputs.touch()
        variables = environment(
            GITHUB_ACTIONS="true",
            GITHUB_API_URL=self.github.api_url,
            GITHUB_REPOSITORY="org/app",
            GITHUB_REF_NAME="main",
            GITHUB_RUN_ID=str(self.github.run_id),
            GITHUB_RUN_ATTEMPT="1",
            GITHUB_OUTPUT=str(outputs),
            GITHUB_STEP_SUMMARY=str(self.summary),
            RUNNER_TEMP=str(self.scratch),
            no_proxy="127.0.0.1",
            **self.variables,
            **{name: self._fill(value) for name, value in step["env"].items()},
        )
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", script]
        with subprocess.Popen(
            command, cwd=self.workspace, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            if self.while_running and step["id"] == "run":
                self.while_running(process)
            self.log += process.communicate()[0]
        self.code = process.returncode
        for name, _, value in (line.partition("=") for line in outputs.read_text().splitlines()):
            self.context[f"steps.{step['id']}.outputs.{name}"] = value

    def _artifact_action(self, step):
        given = {name: self._fill(value) for name, value in step["with"].items()}
        path = Path(given["path"])
        if step["uses"].startswith("actions/upload-artifact@"):
            if any(path.glob("*")):
                self.github.keep(given["name"], path)
            return
        found = self.github.kept(given.get("name") or given["pattern"], given.get("run-id"))
        for folder in found:
            shutil.copytree(folder, path if len(found) == 1 else path / folder.name)
