"""The benchmark's bookkeeping. No test depends on a time."""

import numpy as np
import pytest

from bench import report
from bench.balance import Shares
from bench.cuda.device.workers import Worker
from bench.engines import QTENSOR, Engine
from bench.engines.ours import WITH_PADDING
from bench.measure import Result, Score, measure
from bench.workload import Workload

FAULTY = Engine("Faulty", "support.faulty_engine", peer=True)


@pytest.mark.unsanitized
def test_a_peers_fault_costs_only_that_variant():
    with Worker() as theirs, Worker() as ours:
        workers = {FAULTY: theirs, QTENSOR: ours}
        result = measure(Workload("slow_corner", 1), workers, [1], 2, lambda _: None)

    assert result.failures == []
    assert "Faulty (crashes) is left out: the process crashed" in result.notes
    assert any(note.startswith("Faulty (wrong) is left out: wrong result") for note in result.notes)
    errors = {score.settings: score.error for score in result.variants[1]}
    assert errors.keys() == {"right", "defaults"}
    assert errors["right"] < 1e-5 < errors["defaults"] < 0.02


def test_the_summary_takes_each_cases_fastest_peer_and_no_option_of_ours():
    def result(network, peers, ours):
        times = [(Engine("Float", ""), 0.1), *((FAULTY, t) for t in peers), (QTENSOR, ours)]
        scores = [Score(engine, "", 0.0, None, seconds) for engine, seconds in times]
        scores.append(Score(QTENSOR, WITH_PADDING, 0.0, None, ours / 3))
        return Result(Workload(network, 1), variants={2: scores})

    results = [result("a", [9, 8], 1), result("b", [1, 3], 2), result("c", [], 1)]
    expected = "geometric mean 2.00 of 2, least 0.50 (b, batch 1, threads=2)"
    assert report.summarize(results) == expected


def test_a_launch_lasts_as_long_as_its_slowest_share():
    modules = ["layer.0.norm", "layer.0.dense", "layer.1.norm"]
    whole = Shares(modules, np.array([[2.0], [8], [2]]))
    halves = Shares(modules, np.array([[2.0, 0], [4, 4], [0, 2]]))
    assert (halves.total, halves.span) == (12, 8)
    assert halves.find_worst(whole) == [("layer.*.norm", 0.25), ("layer.*.dense", 0)]
