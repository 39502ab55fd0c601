"""Models that do not generate, and so are one function of their inputs."""
