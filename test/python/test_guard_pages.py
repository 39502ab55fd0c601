"""Guard pages catch code that strays. Linalg is taken as it is written, so it can be made to."""

import signal

import numpy as np
import pytest

import qtensor as qt
from support.guarded import LIBRARY, load_guarded
from support.running import run_tool

GATHER = """
#same = affine_map<(i) -> (i)>
func.func @main(%table: tensor<4xf32>, %indices: tensor<1xi32>) -> tensor<1xf32> {
  %empty = tensor.empty() : tensor<1xf32>
  %y = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
      ins(%indices : tensor<1xi32>) outs(%empty : tensor<1xf32>) {
  ^bb0(%index: i32, %unused: f32):
    %position = arith.index_cast %index : i32 to index
    %value = tensor.extract %table[%position] : tensor<4xf32>
    linalg.yield %value : f32
  } -> tensor<1xf32>
  return %y : tensor<1xf32>
}
"""


@pytest.mark.unsanitized
def test_reading_one_element_too_far_faults(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.mlir").write_text(GATHER)
    qt.compile("model.mlir").save("model.qtm")
    table = np.float32([5, 6, 7, 8])
    assert load_guarded("model.qtm", threads=1)(table, np.int32([3])) == 8

    np.save("table.npy", table)
    np.save("index.npy", np.int32([4]))
    monkeypatch.setenv("LD_PRELOAD", str(LIBRARY))
    files = ("--input=table.npy", "--input=index.npy", "--output=y.npy")
    run_tool("qt-run", "model.qtm", *files, status=-signal.SIGSEGV)
