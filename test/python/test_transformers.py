"""Encoders from transformers and timm, compiled once for every batch size and length."""

import copy
from functools import partial

import pytest
import torch

import qtensor as qt
from bench import recipes
from bench.encoders import ENCODERS, relative_error
from bench.families import ERROR_RATIO_LIMIT
from support.running import Everywhere, assert_same_bits, exact_int_mm
from support.transformers_models import VOCABULARY, ByPosition, Tiny, tensors_of

EXAMPLE, SIZES = (3, 9), ((1, 1), (2, 5), (8, 33), (1, 40))


def open_axes(batch, bounds):
    return {"names": recipes.axis_names(batch), "dynamic": bounds}


def static(tiny, **options):
    return recipes.static(tiny.model, [tiny.batch(8, 33)], tiny.bounds, **options)


RECIPES = {
    "float": lambda tiny: tiny.model,
    "static": static,
    "static 7 bits": partial(static, bits=7),
    "static throughout": partial(static, outputs=True, attention=True),
    "per tensor": lambda tiny: recipes.per_tensor(tiny.model),
    "per token": lambda tiny: recipes.per_token(tiny.model),
}


def check_results(tiny, source, run, recipe):
    """`run` takes a batch. Its tensors are near float64's, or follow those of `source`."""
    exact_model = copy.deepcopy(tiny.model).double()
    errors = torch.zeros(2, dtype=torch.float64)
    for size in SIZES:
        batch = tiny.batch(*size)
        doubles = {key: x.double() if x.is_floating_point() else x for key, x in batch.items()}
        with exact_int_mm():
            columns = run(batch), tensors_of(source(**batch)), tensors_of(exact_model(**doubles))
        for ours, theirs, exact in zip(*columns, strict=True):
            if source is tiny.model:
                torch.testing.assert_close(ours, exact.float(), rtol=1e-5, atol=1e-5)
            else:
                assert ours.shape == exact.shape
                errors += torch.stack([(y - exact).square().sum() for y in (ours, theirs)])
                # In so small a model few values are on a tie, and round the other way. But with
                # a step of 1/127.5 of a token's extreme, that always is.
                if recipe != "per token":
                    assert (ours - theirs).norm() <= (theirs - exact).norm() / 4, size
    assert errors[0] <= ERROR_RATIO_LIMIT**2 * errors[1]


def check_layers_are_integer(fast):
    rows = [row for row in fast.report().rows if row.has_weights and "matmul" in row.ops]
    assert rows and all(row.is_integer for row in rows), fast.report()


@pytest.mark.parametrize(
    ("family", "attention", "route", "recipe"),
    [
        ("Bert", "sdpa", "live", "float"),
        ("Bert", "eager", "exported", "float"),
        ("Bert", "eager", "live", "per tensor"),
        ("DistilBert", "eager", "live", "float"),
        ("DistilBert", "sdpa", "live", "static 7 bits"),
        ("DistilBert", "sdpa", "live", "per tensor"),
        ("Roberta", "sdpa", "exported", "per token"),
        ("Roberta", "eager", "live", "float"),
        ("Roberta", "sdpa", "live", "static throughout"),
        ("ViT", "sdpa", "exported", "float"),
        ("ViT", "eager", "live", "per tensor"),
        ("ViT", "sdpa", "live", "static"),
        ("timm", "sdpa", "live", "float"),
        ("timm", "eager", "live", "static throughout"),
        ("timm", "sdpa", "live", "per token"),
        ("Albert", "sdpa", "live", "per tensor"),
        ("Electra", "sdpa", "live", "float"),
        ("MPNet", "eager", "live", "float"),
        ("ModernBert", "sdpa", "live", "float"),
        ("DeiT", "sdpa", "live", "float"),
        ("Dinov2", "eager", "live", "float"),
    ],
)
def test_follows_pytorch(family, attention, route, recipe):
    """A live model is read as TorchScript, unless PT2E or torchao has quantized it."""
    tiny = Tiny(family, attention)
    source, example = RECIPES[recipe](tiny), tiny.batch(*EXAMPLE)
    model = recipes.export(source, example, tiny.bounds) if route == "exported" else source
    fast = qt.compile(model, example, target="reference", **open_axes(example, tiny.bounds))

    def run(batch):
        return tensors_of(fast(**batch))

    check_results(tiny, source, run, recipe)
    if family != "timm":
        assert list(fast(**example)) == list(source(**example))
    if recipe != "float":
        check_layers_are_integer(fast)


@pytest.mark.parametrize(
    ("family", "attention", "recipe"),
    [
        ("Bert", "eager", "static throughout"),
        ("Bert", "sdpa", "per token"),
        ("Roberta", "sdpa", "per tensor"),
        ("ViT", "sdpa", "float"),
    ],
)
def test_same_bits_everywhere(family, attention, recipe):
    tiny = Tiny(family, attention)
    source, example = RECIPES[recipe](tiny), tiny.batch(*EXAMPLE)
    options = open_axes(example, tiny.bounds)
    fast = Everywhere(ByPosition(source, example), tuple(example.values()), **options)
    check_results(tiny, source, lambda batch: fast(*batch.values()), recipe)


def test_a_row_depends_on_neither_its_batch_nor_its_padding():
    tiny = Tiny("Bert", "sdpa")
    batch = tiny.batch(4, 37)
    fast = qt.compile(tiny.model, batch, target="reference", **open_axes(batch, tiny.bounds))
    together = fast(**batch).last_hidden_state
    for row, length in enumerate(batch["attention_mask"].sum(1)):
        alone = fast(**{key: x[row : row + 1, :length] for key, x in batch.items()})
        assert_same_bits(alone.last_hidden_state[0], together[row, :length])


def test_bad_batches_are_named_and_the_model_carries_on():
    tiny = Tiny("DistilBert", "sdpa")
    batch = tiny.batch(*EXAMPLE)
    fast = qt.compile(tiny.model, batch, **open_axes(batch, tiny.bounds))
    expected = fast(**batch).logits
    mistakes = [
        ("input_ids", batch | {"input_ids": batch["input_ids"] + VOCABULARY}),
        ("length", tiny.batch(2, tiny.bounds["length"] + 1)),
        ("length", batch | {"attention_mask": batch["attention_mask"][:, 1:]}),
    ]
    for name, mistake in mistakes:
        with pytest.raises(ValueError, match=name):
            fast(**mistake)
        assert_same_bits(fast(**batch).logits, expected)
    assert fast(**{key: x[:0] for key, x in batch.items()}).logits.shape == (0, expected.size(1))


def test_pretrained_minilm_is_as_accurate_as_its_source():
    encoder = ENCODERS["minilm"]
    model, (_, batches) = encoder.load(), encoder.padded()
    source, options = recipes.per_tensor(model), open_axes(batches[0], {"batch": 8, "length": 512})
    fast = qt.compile(source, batches[0], strict=True, **options)
    expected = [model(**batch) for batch in batches]
    ours, theirs = (relative_error(own, batches, expected) for own in (fast, source))
    assert ours <= ERROR_RATIO_LIMIT * theirs < 0.5
    assert "couples the rows of a batch" in str(fast.report())
