"""The exceptions and warnings of the package."""


class CompileError(Exception):
    """A model cannot be compiled. The message lists every problem, each with its source line."""


class CompileWarning(UserWarning):
    """A model compiles, but loses an eps or leaves quantized weights in float."""


class EpsWarning(UserWarning):
    """An op on a QTensor has given a result that lies on no known grid."""


class LoadError(Exception):
    """A .qtm file is damaged, or needs a newer qtensor, or a CPU, GPU or driver that is missing."""
