"""Functions of one tensor, element by element, each defined on all of [-5, 5]."""

import torch
import torch.nn.functional as F

PIECEWISE = {
    "abs": torch.abs,
    "sign": torch.sign,
    "floor": torch.floor,
    "ceil": torch.ceil,
    "round": torch.round,
    "trunc": torch.trunc,
    "frac": torch.frac,
    "square": torch.square,
    "cube": lambda x: x**3,
    "hardswish": F.hardswish,
    "hardsigmoid": F.hardsigmoid,
    "leaky_relu": lambda x: F.leaky_relu(x, 0.2),
    "threshold": lambda x: F.threshold(x, 0.3, -2.0),
    "hardshrink": lambda x: F.hardshrink(x, 0.7),
    "softshrink": lambda x: F.softshrink(x, 0.7),
}

ELEMENTARY = {
    "sqrt": lambda x: x.abs().sqrt(),
    "rsqrt": lambda x: (x + 6).rsqrt(),
    "reciprocal": lambda x: (x - 6).reciprocal(),
    "power": lambda x: (x + 6) ** -1.3,
    "power_of_a_number": lambda x: 1.7**x,
    "exp": torch.exp,
    "exp2": torch.exp2,
    "expm1": torch.expm1,
    "log": lambda x: (x + 6).log(),
    "log2": lambda x: (x + 6).log2(),
    "log10": lambda x: (x + 6).log10(),
    "log1p": lambda x: x.abs().log1p(),
    "sin": torch.sin,
    "cos": torch.cos,
    "tan": lambda x: (x / 4).tan(),
    "asin": lambda x: (x / 8).asin(),
    "acos": lambda x: (x / 8).acos(),
    "atan": torch.atan,
    "sinh": torch.sinh,
    "cosh": torch.cosh,
    "asinh": torch.asinh,
    "acosh": lambda x: (x + 7).acosh(),
    "atanh": lambda x: (x / 8).atanh(),
    "erf": torch.erf,
    "erfc": torch.erfc,
}

SMOOTH = {
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "mish": F.mish,
    "elu": lambda x: F.elu(x, 0.7),
    "selu": F.selu,
    "celu": lambda x: F.celu(x, 1.3),
    "softplus": lambda x: F.softplus(x, 2.0, 5.0),
    "log_sigmoid": F.logsigmoid,
}
