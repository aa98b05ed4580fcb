name: FastAPI
description: A model behind FastAPI, under two kinds of request. In the control, one of them keeps its features.
vars: {soak: 30s}

workloads:
  - &serve
    name: serve
    duration: ${{ vars.soak }}
    abort_above: 1GiB
    setup:
      - {command: "test -e .venv/built || { echo No environment yet: run make examples.; exit 1; }", shell: true}
    servers:
      - name: api
        command: .venv/bin/uvicorn app:app --host 127.0.0.1 --port ${{ ports.web }} --no-access-log
        env: {OPENBLAS_NUM_THREADS: 1}
        ready: {http: "http://127.0.0.1:${{ ports.web }}/metrics"}
        gauges:
          pending_feedback: {url: "http://127.0.0.1:${{ ports.web }}/metrics"}
    clients:
      - name: load
        http:
          url: http://127.0.0.1:${{ ports.web }}
          rate: 100/s
          requests:
            - {name: predict, path: /predict, json: {text: "a fine item ${{ key }}"}, weight: 3}
            - {name: feedback, path: /feedback, json: {id: "${{ n }}", text: poor}, status: 202}

  - <<: *serve
    name: keeps-feedback
    expect: {fail: api.memory.growth}
    env: {LEAK: 1}
