"""Makes the package of `qtensor-mlir-runtime` importable as `qtensor`.

That package has a folder of its own, so it shares no file with `qtensor-mlir`. If both are
installed, Python prefers the `qtensor` folder to this module, and either can be uninstalled.
"""

import sys
from importlib import util
from pathlib import Path

_source = Path(__file__).with_name("_qtensor_runtime") / "__init__.py"
_spec = util.spec_from_file_location(__name__, _source)
assert _spec and _spec.loader
sys.modules[__name__] = util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules[__name__])
