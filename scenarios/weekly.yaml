# About four minutes as it stands. The weekly workflow lengthens it with --set.
include: [suite.yaml]
vars: {cadence: weekly, soak: 45s, rounds: 150, interval: 0.5s}
