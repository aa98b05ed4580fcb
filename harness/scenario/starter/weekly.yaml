# Check it with `harness validate`, run it with `harness run`, and lengthen it with `--set soak=2h`.
name: Example Service
cadence: weekly
description: |
  A server under steady load. It must not keep growing after warm-up,
  and its maximum must stay within 50 MB of its mean.

vars:
  soak: 15s

sampling: {interval: 0.25s}

# For --email, with HARNESS_SMTP_URL and HARNESS_SMTP_PASSWORD in the environment:
# email: {to: [team@example.org], from: ci@example.org}

workloads:
  - name: serve
    duration: ${{ vars.soak }}
    abort_above: 2GiB
    servers:
      - name: server
        # Your server goes here. Commands run in this file's folder.
        command: ${{ python }} example_server.py --port ${{ ports.api }}
        ready: {http: "http://127.0.0.1:${{ ports.api }}/ready"}
        # Growth of memory, descriptors, threads and processes is checked by default.
        checks:
          memory: {mean_max: 50MB}
    clients:
      - &load
        name: load
        # The harness sends these itself. A client can also be a command of your own, with `work:` to count it.
        http:
          url: http://127.0.0.1:${{ ports.api }}
          rate: 100/s
          requests:
            - {name: item, path: "/items/${{ key }}"}

  # A control leaks on purpose. It passes only if it is caught, which shows that this setup can see a leak.
  - name: known-leak
    expect: {fail: server.memory.growth}
    duration: 10s
    servers:
      - name: server
        command: ${{ python }} example_server.py --port ${{ ports.api }} --leak
        ready: {http: "http://127.0.0.1:${{ ports.api }}/ready"}
    clients: [*load]
