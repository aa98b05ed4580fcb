VERSION = "0.1.0"

# Raised only when an older reader would misread a run's folder. Every earlier format stays readable.
RUN_FORMAT = 1
