name: Demo
description: |
  The same server twice. The healthy one fills a bounded cache and then stays level. The other keeps every
  request: it is a control, which passes only if the harness catches it.

sampling: {interval: 0.1s}

workloads:
  - name: healthy
    duration: 11s
    env: &one-thread {OPENBLAS_NUM_THREADS: 1}
    servers:
      - &server
        name: server
        command: ${{ python }} workloads/inference_server.py --model embedding --port ${{ ports.api }}
        ready: {http: "http://127.0.0.1:${{ ports.api }}/ready"}
        checks:
          memory: {mean_max: 150MB}
    clients: &clients
      - name: load
        http: {url: "http://127.0.0.1:${{ ports.api }}/infer/${{ n }}", rate: 100/s}

  - name: leaking
    expect: {fail: server.memory.growth}
    duration: 11s
    env: *one-thread
    servers:
      - <<: *server
        command: ${{ python }} workloads/inference_server.py --model embedding --port ${{ ports.api }} --leak
    clients: *clients
