"""Keyword inputs, and results with fields."""

import copy
import pickle
import sys
from collections import namedtuple
from dataclasses import dataclass

import pytest
import torch
import transformers
from torch import nn
from transformers.modeling_outputs import BaseModelOutputWithPooling

import qtensor as qt
from support.running import assert_same_bits, run_tool, trace


class Mixes(nn.Module):
    def forward(
        self,
        ids: torch.Tensor,
        mask: torch.Tensor,
        types: torch.Tensor,
        extra: torch.Tensor | None = None,
    ):
        return ids - mask * 2 + types * 4


IDS, MASK, TYPES = torch.randn(3, 2, 5, generator=torch.Generator().manual_seed(0))
EXPECTED = Mixes()(IDS, MASK, TYPES)
# A tokenizer's order is not the model's either.
BATCH = {"ids": IDS, "types": TYPES, "mask": MASK}


def reference(model, *examples, **options):
    return qt.compile(model, *examples, target="reference", **options)


def check_every_way_to_call(fast):
    assert_same_bits(fast(**BATCH), EXPECTED)
    assert_same_bits(fast(mask=MASK, types=TYPES, ids=IDS), EXPECTED)
    assert_same_bits(fast(IDS, types=TYPES, mask=MASK), EXPECTED)
    assert_same_bits(fast(IDS, MASK, TYPES), EXPECTED)


def saved_script(folder):
    torch.jit.save(torch.jit.script(Mixes()), folder / "model.pt")
    return folder / "model.pt"


GAIN = nn.Parameter(torch.ones(()))
SOURCES = {
    "module": lambda _: Mixes(),
    "function": lambda _: Mixes().forward,
    "untraceable": lambda _: lambda ids, mask, types: Mixes()(ids, mask, types) * GAIN,
    "traced": lambda _: trace(Mixes(), IDS, MASK, TYPES),
    "scripted": lambda _: torch.jit.script(Mixes()),
    "file": saved_script,
    "exported": lambda _: torch.export.export(Mixes(), (IDS, MASK, TYPES)),
}


@pytest.mark.parametrize("source", SOURCES)
def test_keyword_examples(source, tmp_path):
    model = SOURCES[source](tmp_path)
    check_every_way_to_call(reference(model, BATCH))
    rest = {"types": TYPES, "mask": MASK}
    check_every_way_to_call(reference(model, IDS, example_keywords=rest))


def test_keywords_survive_saving(tmp_path):
    qt.compile(Mixes(), transformers.BatchEncoding(BATCH)).save(tmp_path / "model.qtm")
    fast = qt.load(tmp_path / "model.qtm")
    check_every_way_to_call(fast)
    arrays = {key: value.numpy() for key, value in BATCH.items()}
    assert_same_bits(torch.from_numpy(fast(**arrays)), EXPECTED)


def test_keywords_of_a_program_have_no_position():
    # The exporter lists them in the example's order, so a position would swap two of them.
    program = torch.export.export(Mixes(), (), BATCH)
    for fast in (reference(program), reference(program.module(), dict(reversed(BATCH.items())))):
        assert_same_bits(fast(mask=MASK, ids=IDS, types=TYPES), EXPECTED)
        with pytest.raises(TypeError, match="by keyword only"):
            fast(IDS, MASK, TYPES)


def test_positions_end_at_a_parameter_that_was_left_out():
    def model(x, unused=None, shift=None, *, factor=1, **rest):
        return (x + shift) * factor - rest["bias"]

    keywords = {"bias": TYPES, "factor": 3, "shift": MASK}
    fast = reference(model, {"x": IDS} | keywords)
    assert_same_bits(fast(IDS, **keywords), model(IDS, **keywords))
    with pytest.raises(TypeError, match="2 were given; it takes 'bias', 'factor', 'shift' by"):
        fast(IDS, MASK, bias=TYPES, factor=3)
    with pytest.raises(TypeError, match="input 'factor' was compiled in as 3, but is 2"):
        fast(IDS, **keywords | {"factor": 2})


def test_nested_keywords_of_a_script():
    class Nested(nn.Module):
        def forward(self, pair: list[torch.Tensor], x: torch.Tensor, y: torch.Tensor = TYPES):
            return pair[0] - pair[1] * 2 + x * 4

    script = torch.jit.script(Nested())
    assert_same_bits(
        reference(script, {"x": TYPES, "pair": [IDS, MASK]})([IDS, MASK], TYPES), EXPECTED
    )
    with pytest.raises(TypeError, match="must name its first parameters"):
        reference(script, {"pair": [IDS, MASK], "y": TYPES})


@pytest.mark.parametrize(
    ("arguments", "keywords", "words"),
    [
        ((), {"ids": IDS, "mask": MASK}, "compiled for 'types', which the call lacks"),
        ((IDS,), {}, "compiled for 'mask', 'types', which the call lacks"),
        ((), BATCH | {"extra": IDS}, "keyword 'extra'; it takes 'ids', 'mask', 'types'"),
        ((IDS,), BATCH, "'ids' is given both by position and by keyword"),
        ((IDS,) * 4, {}, "takes 3 inputs, but 4 were given"),
        ((), BATCH | {"mask": MASK.int()}, "input 'mask' must have dtype float32, but has int32"),
    ],
)
def test_wrong_call_says_what_differs(arguments, keywords, words):
    with pytest.raises(TypeError, match=words):
        reference(Mixes(), BATCH)(*arguments, **keywords)


def test_wrong_examples():
    with pytest.raises(qt.CompileError, match="unexpected keyword argument 'masks'"):
        reference(Mixes(), BATCH | {"masks": MASK})
    with pytest.raises(TypeError, match="return_tensors"):
        reference(Mixes(), {key: value.tolist() for key, value in BATCH.items()})
    with pytest.raises(TypeError, match="example_keywords must map"):
        reference(Mixes(), IDS, example_keywords=(MASK, TYPES))


def unpack(batch):
    return Mixes()(**batch)


@pytest.mark.parametrize(
    "model",
    [
        unpack,
        lambda features, **options: unpack(features),
        lambda ids: unpack(ids),
        lambda *arguments, **keywords: unpack(*arguments, **keywords),
    ],
    ids=["plain", "with options", "named like a key", "wrapped"],
)
def test_model_that_takes_one_dict(model):
    names = {key: ("batch", None) for key in BATCH}
    fast = reference(model, BATCH, names=names, dynamic={"batch": 4})
    assert_same_bits(fast({key: value[:1] for key, value in BATCH.items()}), EXPECTED[:1])


def test_names_by_keyword_or_in_the_order_of_the_examples():
    examples = {"types": TYPES[0], "ids": IDS, "mask": MASK}
    listed = [None, ("batch", None), ("batch", None)]
    mapped = {"mask": ("batch", None), "ids": ("batch", None)}
    calls = [(examples, listed), (examples, mapped), ((IDS, MASK, TYPES[0]), mapped)]
    for model in (Mixes(), torch.jit.script(Mixes())):
        for given, names in calls:
            fast = reference(model, given, names=names, dynamic={"batch": 4})
            assert_same_bits(fast(IDS[:1], MASK[:1], TYPES[0]), EXPECTED[:1])
    with pytest.raises(ValueError, match="key 'masks', but the input tensors are types, ids, mask"):
        reference(Mixes(), examples, names={"masks": ("batch", None)})


class LooksUp(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(4, 2)

    def forward(self, ids: torch.Tensor, more: dict[str, torch.Tensor]):
        return self.table(ids) + self.table(more["types"])


@pytest.mark.parametrize("route", ["positional", "keywords", "scripted", "exported"])
def test_bad_index_names_its_input(route):
    good, bad = torch.tensor([0, 3]), torch.tensor([0, 4])
    model, examples = LooksUp(), (good, {"types": good.clone()})
    if route == "keywords":
        examples = {"more": examples[1], "ids": good}
    elif route != "positional":
        model = (
            torch.jit.script(model) if route == "scripted" else torch.export.export(model, examples)
        )
    fast = reference(model, examples)
    with pytest.raises(ValueError, match=r"\bids\b"):
        fast(bad, {"types": good})
    with pytest.raises(ValueError, match=r"more\['types'\]"):
        fast(good, {"types": bad})


class Encodes(nn.Module):
    def forward(self, x):
        return BaseModelOutputWithPooling(last_hidden_state=x + 1, hidden_states=(x * 2, -x))


def check_model_output(actual, expected):
    assert isinstance(actual, qt.ModelOutput)
    assert_same_bits(dict(actual), dict(expected))
    assert_same_bits(actual.to_tuple(), expected.to_tuple())
    for key in (0, -1, slice(1, None), "hidden_states"):
        assert_same_bits(actual[key], expected[key])
    assert_same_bits(actual.last_hidden_state, expected.last_hidden_state)
    assert actual.pooler_output is None
    assert "pooler_output" not in actual
    assert not hasattr(actual, "logits")


@pytest.mark.parametrize("route", ["traced", "untraceable", "exported", "file"])
def test_model_output(route, tmp_path):
    model = Encodes()
    if route == "untraceable":
        model = lambda x: Encodes()(x * GAIN)  # noqa: E731
    elif route != "traced":
        model = torch.export.export(model, (IDS,))
    if route == "file":
        torch.export.save(model, model := tmp_path / "model.pt2")
    check_model_output(reference(model, IDS)(MASK), Encodes()(MASK))


def test_model_output_can_be_copied_and_changed():
    result = reference(Encodes(), IDS)(IDS)
    for twin in (copy.deepcopy(result), pickle.loads(pickle.dumps(result))):
        check_model_output(twin, Encodes()(IDS))
    result.pooler_output = MASK
    assert result["pooler_output"] is result.pooler_output is result[2] is MASK


RUN_WITHOUT_TRANSFORMERS = """
import sys
import numpy as np
import qtensor as qt

result = qt.load(sys.argv[1])(x=np.ones((2, 5), np.float32))
assert (result.last_hidden_state == 2).all() and (result[1][1] == -1).all()
assert result.attentions is None
assert not {"torch", "transformers"} & sys.modules.keys()
"""


def test_saved_model_output_needs_no_transformers(tmp_path):
    qt.compile(Encodes(), {"x": IDS}).save(tmp_path / "model.qtm")
    run_tool(sys.executable, "-c", RUN_WITHOUT_TRANSFORMERS, tmp_path / "model.qtm")


Pair = namedtuple("Pair", ["low", "high"])


@dataclass
class Detections:
    scores: torch.Tensor
    labels: torch.Tensor | None
    # A dict has a method of this name.
    values: Pair


@pytest.mark.parametrize("gain", [1.0, GAIN], ids=["traced", "exported"])
def test_dataclass_and_named_tuple(gain):
    result = reference(lambda x: Detections(x * gain, None, Pair(x - 1, x + 1)), IDS)(MASK)
    assert_same_bits(result.scores, MASK)
    assert result.labels is None
    low, high = pair = pickle.loads(pickle.dumps(result.values))
    assert_same_bits((low, high, pair.high), (MASK - 1, MASK + 1, MASK + 1))
