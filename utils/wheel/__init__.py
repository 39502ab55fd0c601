"""Builds the wheels: `qtensor-mlir`, and `qtensor-mlir-runtime`, which only runs models."""
