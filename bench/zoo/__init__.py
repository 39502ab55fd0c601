"""Takes pretrained models through qt.quantize and qt.compile with no option, and judges them."""
