"""From a PyTorch model to MLIR: tracing or exporting it, and reading the graph."""
