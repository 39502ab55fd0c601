"""Takes the compiler's place in `qtensor-mlir-runtime`."""

raise ImportError(
    "qtensor-mlir-runtime only runs .qtm files; to quantize or compile a model, install the wheel "
    "of qtensor-mlir, with its torch extra"
)
