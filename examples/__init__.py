"""Short programs that use qtensor. The benchmark and the tests import some of them."""
