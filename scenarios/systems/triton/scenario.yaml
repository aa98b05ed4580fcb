name: Triton
cadence: weekly
description: |
  Four models, each in a fresh server, take 500 requests a second from perf_analyzer for ${{ vars.soak }}.
  Then the Python client and the native one are measured, over HTTP and gRPC.

vars:
  soak: 15s  # of each workload; for a soak: --set soak=30m
  sampler: proc  # of the native clients; massif measures their heap, and needs valgrind

x-server: &server
  name: server
  command: >-
    .venv/bin/tritonserver --backend-directory=.venv/triton/backends --model-repository=models
    --model-control-mode=explicit --load-model=${{ matrix.model }}
    --metrics-address=127.0.0.1 --metrics-port=${{ ports.metrics }} --allow-gpu-metrics=false
    --http-address=127.0.0.1 --http-port=${{ ports.http }} --grpc-address=127.0.0.1 --grpc-port=${{ ports.grpc }}
  ready: {http: "http://127.0.0.1:${{ ports.http }}/v2/health/ready"}
  checks:
    memory: {mean_max: {limit: 150MB, trim: 5%}}

workloads:
  - &serve
    name: serve
    matrix: {model: [linear, mlp, attention, embedding]}
    duration: ${{ vars.soak }}
    abort_above: 2GiB
    env:
      PATH: .venv/bin:/usr/bin:/bin
      PYTHONPATH: .:.venv/triton/packages
      LD_LIBRARY_PATH: .venv/triton/lib
      OPENBLAS_NUM_THREADS: 1
    setup:
      - {command: "test -e .venv/built || { echo No environment yet: run make systems.; exit 1; }", shell: true}
    servers: [*server]
    clients:
      - name: load
        # No measurement ever counts as stable, so it goes on until it is stopped.
        command: >-
          .venv/bin/perf_analyzer -m ${{ matrix.model }} -i grpc -u 127.0.0.1:${{ ports.grpc }} -b 8
          --request-rate-range 500 --measurement-interval 500 --stability-percentage 0 --max-trials 1000000
        # perf_analyzer prints no total as it goes, but the server counts.
        work:
          url: http://127.0.0.1:${{ ports.metrics }}/metrics
          metric: nv_inference_request_success

  - <<: *serve
    name: clients
    matrix: {model: linear}
    clients:
      - name: python-http
        command: .venv/bin/python client.py http 127.0.0.1:${{ ports.http }}
        checks: &python-client
          memory: {mean_max: {limit: 1MB, trim: 5%}}
      - name: python-grpc
        command: .venv/bin/python client.py grpc 127.0.0.1:${{ ports.grpc }}
        checks: *python-client
      - name: native-http
        command: >-
          .venv/bin/perf_analyzer -m linear -i http -u 127.0.0.1:${{ ports.http }}
          --request-rate-range 100 --measurement-interval 500 --stability-percentage 0 --max-trials 1000000
        sampler: ${{ vars.sampler }}
        checks: &native-client
          memory: {mean_max: {limit: 10MB, trim: 5%}}
      - name: native-grpc
        command: >-
          .venv/bin/perf_analyzer -m linear -i grpc -u 127.0.0.1:${{ ports.grpc }}
          --request-rate-range 100 --measurement-interval 500 --stability-percentage 0 --max-trials 1000000
        sampler: ${{ vars.sampler }}
        checks: *native-client

  - <<: *serve
    name: keeps-requests
    description: A control. The model keeps 4 KiB of each request, in its stub process.
    matrix: {model: leaky}
    expect: {fail: server.memory.growth}
    duration: 15s
