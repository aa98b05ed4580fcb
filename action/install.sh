#!/usr/bin/env bash
# Gives the harness an environment of its own, and leaves the job's Python and its packages as they are.
# With SPARE_PYTHON unset it tries the job's own interpreters, and gives no `harness-python` if none will do.
set -euo pipefail

# What the job's own steps would run.
job_python() {
  local uv_environment=${UV_PROJECT_ENVIRONMENT:-$PWD/.venv}
  if [ -x "${VIRTUAL_ENV:-/nowhere}/bin/python" ]; then
    echo "$VIRTUAL_ENV/bin/python"
  elif grep -qs '^uv *=' "$uv_environment/pyvenv.cfg"; then
    echo "$uv_environment/bin/python"
  else
    command -v python || command -v python3 || true
  fi
}

# The job's Python comes first, so that the profiler that we bring fits the workloads.
make_environment() {
  local python
  for python in "$@"; do
    if "$python" -I -c 'import sys; sys.exit(sys.version_info < (3, 11))' && "$python" -I -m venv --clear "$home/venv"; then
      return 0
    fi >/dev/null 2>&1
  done
  return 1
}

home=$(mktemp -d "$RUNNER_TEMP/harness-XXXXXX")
theirs=$(job_python)
echo "job-python=$theirs" >>"$GITHUB_OUTPUT"
if [ -z "${SPARE_PYTHON:-}" ]; then
  make_environment "${theirs:-python}" python3 || exit 0
elif ! make_environment "$SPARE_PYTHON"; then
  echo "::error title=No Python::The harness needs Python 3.11 or newer with venv, and the one that setup-python" \
    "brought does not run here. Install one in the job's image, as python3."
  exit 2
fi

extras=upload,notify
[[ $INPUT_DIAGNOSE != [Tt][Rr][Uu][Ee] ]] || extras+=,diagnose
[[ $INPUT_UPLOAD != *s3://* ]] || extras+=,s3
[[ $INPUT_UPLOAD != *gs://* ]] || extras+=,gcs
# The job's pins and targets are for its own packages. Its index and its proxy serve us too.
env -u PIP_CONSTRAINT -u PIP_REQUIRE_HASHES -u PIP_NO_DEPS -u PIP_TARGET -u PIP_PREFIX -u PIP_ROOT -u PYTHONPATH \
  "$home/venv/bin/python" -I -m pip install --quiet --disable-pip-version-check --no-user "${GITHUB_ACTION_PATH}[$extras]"
echo "harness-python=$home/venv/bin/python" >>"$GITHUB_OUTPUT"

# Later steps may call `harness`. Nothing else of ours goes on the PATH.
if ! command -v harness >/dev/null; then
  mkdir "$home/bin" && ln -s "$home/venv/bin/harness" "$home/bin/"
  echo "$home/bin" >>"$GITHUB_PATH"
fi
