"""`qtensor.convert` gives PyTorch's bits for float16 and bfloat16, on every target."""

import pytest
import torch

from support.running import Everywhere, assert_same_bits

ROUND_TRIP = """
!x = !qtensor.tensor<[{size}], f32>
func.func @main(%x: !x) -> !x {{
  %0 = qtensor.convert %x : !x -> !qtensor.tensor<[{size}], {name}>
  %1 = qtensor.convert %0 : !qtensor.tensor<[{size}], {name}> -> !x
  return %1 : !x
}}
"""


@pytest.mark.parametrize(("name", "dtype"), [("f16", torch.float16), ("bf16", torch.bfloat16)])
def test_every_half_and_the_floats_around_each_tie(name, dtype, tmp_path):
    halves = torch.arange(1 << 15).to(torch.int16).view(dtype).float()
    ties = halves[:-1] / 2 + halves[1:] / 2
    beside = [torch.nextafter(ties, torch.tensor(end)) for end in (0.0, torch.inf)]
    x = torch.cat([halves, ties, *beside, torch.tensor([65519.996, 65520.0, 3.4e38, 1e-45])])
    x = torch.cat([x, -x])
    path = tmp_path / "round_trip.mlir"
    path.write_text(ROUND_TRIP.format(size=len(x), name=name))
    assert_same_bits(Everywhere(path, (x,))(x), x.to(dtype).float())
