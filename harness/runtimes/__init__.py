"""Ways into a running JVM, Node, Python or Go program, for the sampler and the profilers alike."""
