VERSION = "0.3.0"

# Raised when an older reader would misread a run's folder, as it would a new signal.
# Every earlier format stays readable.
RUN_FORMAT = 3
