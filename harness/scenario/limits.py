"""Far above real use. They turn a runaway file into an error at once, instead of a hang."""

FILE_BYTES = 1_000_000
FILES = 100
NESTING = 40
NODES = 200_000  # in one file, with its aliases expanded
TEXT_LENGTH = 100_000  # of one value, with its variables filled in
MATRIX_SIZE = 1_000
WORKLOADS = 2_000
REPLICAS = 256
PROCESSES = 20_000  # in all workloads together
