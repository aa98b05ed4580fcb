#!/usr/bin/env bash
# Gives the harness an environment of its own, and leaves the job's Python and its packages as they are.
# With SPARE_PYTHON unset it tries the job's own interpreters, and gives no `harness-python` if none will do.
set -euo pipefail

# The job's pins and targets are for its own packages. Its index and its proxy serve us too.
unset PIP_CONSTRAINT PIP_REQUIRE_HASHES PIP_NO_DEPS PIP_TARGET PIP_PREFIX PIP_ROOT PYTHONPATH
install=(install --quiet --disable-pip-version-check --no-user)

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

# Takes a Python, and options for venv.
make_environment() {
  "$1" -I -c 'import sys; sys.exit(sys.version_info < (3, 11))' && "$1" -I -m venv --clear "${@:2}" "$home/venv"
}

# Debian's Python, as in Node's image, lacks only pip. The spare one has pip's wheel, even where it cannot run itself.
make_environment_with_spare_pip() {
  local wheels=("$spare_lib"/python3*/ensurepip/_bundled/pip-*.whl)
  make_environment python3 --without-pip &&
    "$home/venv/bin/python" -I "${wheels[0]}/pip" "${install[@]}" --no-index --ignore-installed "${wheels[0]}"
}

# The spare Python looks for libpython in a hosted runner's tool cache, which is elsewhere in a container or on a
# runner of one's own. Our copy is told where, because the workloads would inherit LD_LIBRARY_PATH.
make_environment_on_spare() {
  LD_LIBRARY_PATH=$spare_lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
    "$spare" -I -m pip "${install[@]}" --only-binary :all: --target "$home/tools" patchelf &&
    mkdir -p "$home/python/bin" && ln -s "$spare_lib" "$home/python/lib" &&
    "$home/tools/bin/patchelf" --set-rpath "$spare_lib" --output "$home/python/bin/python3" "$spare" &&
    make_environment "$home/python/bin/python3"
}

home=$(mktemp -d "$RUNNER_TEMP/harness-XXXXXX")
theirs=$(job_python)
echo "job-python=$theirs" >>"$GITHUB_OUTPUT"
# The job's Python comes first, so that the profiler that we bring fits the workloads.
if [ -z "${SPARE_PYTHON:-}" ]; then
  { make_environment "${theirs:-python}" || make_environment python3; } >/dev/null 2>&1 || exit 0
else
  spare=$(readlink -f "$SPARE_PYTHON")
  spare_lib=${spare%/bin/*}/lib
  if ! make_environment_with_spare_pip >/dev/null 2>&1 && ! make_environment_on_spare; then
    echo "::error title=No Python::The harness needs Python 3.11 or newer, and the one that setup-python brought" \
      "could not be set up here, for the reason above. Install one in the job's image, as python3."
    exit 2
  fi
fi

extras=upload,notify
[[ $INPUT_DIAGNOSE != [Tt][Rr][Uu][Ee] ]] || extras+=,diagnose
# The scenario cannot be read yet, and it may include others.
for extra in grpc openapi; do
  ! grep -rqsE --include='*.yaml' --include='*.yml' "(^|[ {,])$extra:" . || extras+=,$extra
done
[[ $INPUT_UPLOAD != *s3://* ]] || extras+=,s3
[[ $INPUT_UPLOAD != *gs://* ]] || extras+=,gcs
"$home/venv/bin/python" -I -m pip "${install[@]}" "${GITHUB_ACTION_PATH}[$extras]"
echo "harness-python=$home/venv/bin/python" >>"$GITHUB_OUTPUT"

# Later steps may call `harness`. Nothing else of ours goes on the PATH.
if ! command -v harness >/dev/null; then
  mkdir "$home/bin" && ln -s "$home/venv/bin/harness" "$home/bin/"
  echo "$home/bin" >>"$GITHUB_PATH"
fi
