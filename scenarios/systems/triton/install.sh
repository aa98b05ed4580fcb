#!/bin/sh
# Lays out a server and perf_analyzer in .venv/triton, from what NVIDIA's wheels hold. `make systems` runs it.
# With Triton's container image you need none of this.
set -eu
cd "$(dirname "$0")/.venv"
packages=$(bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
libpython=$(bin/python -c 'import sysconfig as s; print(s.get_config_var("LIBDIR"), s.get_config_var("INSTSONAME"), sep="/")')
version=$(bin/python -c 'import sysconfig; print(sysconfig.get_python_version())')
server=$packages/pytriton/tritonserver

mkdir -p triton/backends/python triton/lib
ln -s "$server/bin/tritonserver" bin/
ln -s "$packages" triton/packages
ln -s "$server"/backends/python/* "$server/python_backend_stubs/$version"/* triton/backends/python/
ln -s "$libpython" "$packages"/nvidia_pytriton.libs/* triton/lib/

# Later wheels have no perf_analyzer, and the package of that name needs glibc 2.38.
bin/python -m pip install --quiet --no-deps --no-compile --target triton/client tritonclient==2.51.0
ln -s "$(find "$PWD/triton/client" -type f -name perf_analyzer | head -n 1)" bin/
ln -s "$packages"/nvidia_pytriton.libs/libb64-* triton/lib/libb64.so.0d
ln -s "$packages"/nvidia_pytriton.libs/libcudart-* triton/lib/libcudart.so.12
