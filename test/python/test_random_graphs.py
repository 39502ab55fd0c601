"""Random graphs: each target gives the interpreter's bits, and the interpreter PyTorch's codes.

`--graphs=FIRST:END` chooses the seeds.
"""

import qtensor as qt
from support.random_graphs import RandomGraph
from support.running import Everywhere, trace


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", metafunc.config.getoption("graphs"))


def test_graph(seed):
    graph = RandomGraph(seed)
    print(graph)
    example = graph.calls[0]
    every_node = trace(graph.every_node, *example)
    tapped = qt.compile(every_node, example, target="reference", **graph.options)
    # Fewer results leave more to fuse.
    fast = Everywhere(trace(graph.model, *example), example, assembles=False, **graph.options)
    for inputs in graph.calls:
        try:
            values = tapped(*inputs)
        except ValueError as error:
            # Where a window slides along two dynamic axes that were merged or joined, each must
            # give its share. The manual states that limit.
            assert len(graph.options["dynamic"]) == 2 and "needs at least" in str(error)
            continue
        graph.assert_faithful(inputs, values)
        fast(*inputs)
