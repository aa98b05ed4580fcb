# About a minute as it stands. The nightly workflow lengthens it with --set.
include: [suite.yaml]
vars: {cadence: nightly, soak: 12s, rounds: 30, interval: 0.2s}
