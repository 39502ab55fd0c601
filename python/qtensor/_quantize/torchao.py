"""Imports torchao without its notes on GPU kernels, which quantizing never uses."""

import logging

_previous = logging.root.manager.disable
logging.disable(max(_previous, logging.WARNING))
try:
    from torchao.quantization import pt2e
    from torchao.quantization.pt2e import quantize_pt2e, quantizer
    from torchao.quantization.pt2e.quantizer import QuantizationSpec
finally:
    logging.disable(_previous)

__all__ = ["QuantizationSpec", "pt2e", "quantize_pt2e", "quantizer"]
