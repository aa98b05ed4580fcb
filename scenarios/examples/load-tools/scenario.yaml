name: Load tools
description: How to count the work of wrk, k6 and locust. The first two have to be on the PATH.
vars: {soak: 15s, path: /}

x-workload: &workload
  duration: ${{ vars.soak }}
  env: {URL: "http://127.0.0.1:${{ ports.web }}${{ vars.path }}"}
  servers:
    - name: server
      command: ${{ python }} -m http.server --bind 127.0.0.1 --protocol HTTP/1.1 ${{ ports.web }}
      ready: {tcp: "${{ ports.web }}"}

workloads:
  # wrk and k6 print their totals only at the end, and wrk only if it is stopped by SIGINT.
  - <<: *workload
    name: wrk
    clients:
      - name: load
        command: wrk --threads 1 --connections 4 --duration 1000h http://127.0.0.1:${{ ports.web }}${{ vars.path }}
        stop: {signal: INT}
        work: {marker: '(\d+) requests in', failed: 'Non-2xx or 3xx responses: (\d+)'}
        checks: off

  - <<: *workload
    name: k6
    clients:
      - name: load
        command: k6 run --quiet --no-usage-report --address "" --vus 4 --duration 1000h load.js
        work: {marker: '(\d+) sent', failed: '(\d+) failed'}
        checks: off

  - <<: *workload
    name: locust
    setup:
      - {command: "test -e .venv/built || { echo No environment yet: run make examples.; exit 1; }", shell: true}
    clients:
      - name: load
        command: .venv/bin/locust --headless --users 4 --spawn-rate 4 --host http://127.0.0.1
        work: {marker: 'Aggregated +(\d+) +\d+\(', failed: 'Aggregated +\d+ +(\d+)\('}
        checks: off
