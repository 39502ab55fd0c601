"""Models and data as users have them: in half precision, with a cache, or with labels."""

import copy
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import qtensor as qt
from support.float_networks import relative_error

TEXT = {"names": [("batch", "length")] * 2, "dynamic": {"batch": 4, "length": 16}}


def interpret(model, example, **options):
    return qt.compile(model, example, target="reference", **options)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_computes_in_float32(dtype):
    model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 8))
    model[3].weight = model[0].weight
    model, x = model.eval().to(dtype), torch.randn(32, 8).to(dtype)
    expected = copy.deepcopy(model).float()(x.float())
    int8 = qt.quantize(model, [x])
    for fast, limit in ((interpret(model, x), 1e-6), (interpret(int8, x), 0.02), (int8, 0.02)):
        assert fast(x).dtype == torch.float32
        assert fast(x).equal(fast(x.float()))
        assert relative_error(fast(x), expected) < limit
    assert {weight.dtype for weight in model.parameters()} == {dtype}


def test_numpy_halves():
    x = torch.randn(3).half().numpy()
    assert (interpret(lambda x: x * 3, x)(x) == x.astype("float32") * 3).all()


def text(rows, length):
    mask = torch.ones(rows, length, dtype=torch.int64)
    return {"input_ids": torch.randint(3, 20, (rows, length)), "attention_mask": mask}


@pytest.fixture(scope="module")
def decoder():
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "vocab_size": 20, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(num_attention_heads=2, num_key_value_heads=1, **sizes)
    return transformers.LlamaForCausalLM(config).eval()


@pytest.mark.parametrize("is_quantized", [False, True])
def test_decoder_is_compiled_without_its_cache(decoder, is_quantized):
    example = text(2, 5)
    loader = [example | {"labels": example["input_ids"], "text": ["one", "two"]}]
    fast = interpret(qt.quantize(decoder, loader) if is_quantized else decoder, example, **TEXT)
    for batch in (text(3, 9), text(1, 1)):
        actual, expected = fast(**batch), decoder(**batch)
        assert actual.cache is None
        assert expected.cache is not None
        assert relative_error(actual.logits, expected.logits) < (0.03 if is_quantized else 1e-5)


def test_wrapper_that_reads_the_cache(decoder):
    class TwoSteps(nn.Module):
        def __init__(self):
            super().__init__()
            self.decoder = decoder

        def forward(self, ids):
            cache = self.decoder(ids[:, :-1]).cache
            return self.decoder(ids[:, -1:], cache=cache)

    ids = text(2, 4)["input_ids"]
    actual = interpret(TwoSteps(), ids)(ids)
    assert actual.cache is None
    assert relative_error(actual.logits, decoder(ids).logits[:, -1:]) < 1e-5


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(6, 3)

    def forward(self, x, **unused):
        return self.layer(x)


class Masked(Classifier):
    def forward(self, x, mask=None):
        return self.layer(x if mask is None else x * mask)


class WithLoss(Classifier):
    def forward(self, x, answers=None):
        scores = self.layer(x)
        return scores if answers is None else (F.cross_entropy(scores, answers), scores)


@pytest.mark.parametrize(
    ("kind", "pack"),
    [
        (Classifier, lambda x, y: [x, y]),
        (Classifier, lambda x, y: (x, y, ["a.png", "b.png"])),
        (Classifier, lambda x, y: {"x": x, "labels": y}),
        (Classifier, lambda x, y: ({"x": x}, y)),
        (Masked, lambda x, y: [x, y]),
        (Masked, lambda x, y: {"label": y, "image": x}),
        (Masked, lambda x, y: {"index": y, "x": x}),
        (WithLoss, lambda x, y: [x, y]),
    ],
)
def test_labels_are_left_out(kind, pack):
    model, data = kind(), TensorDataset(torch.randn(9, 6), torch.randint(3, (9,)))
    int8 = qt.quantize(model, (pack(*batch) for batch in DataLoader(data, batch_size=4)))
    x = data.tensors[0]
    for actual in (int8(x), int8(x=x), interpret(int8, (x,))(x), interpret(int8, {"x": x})(x)):
        assert relative_error(actual, model(x)) < 0.02


def test_input_that_makes_no_difference_on_the_first_batch_is_kept():
    model, x, mask = Masked(), torch.randn(9, 6), torch.rand(9, 6).round()
    int8 = qt.quantize(model, [(x, torch.ones(9, 6), torch.zeros(9))])
    assert relative_error(int8(x, mask), model(x, mask)) < 0.02


def test_keywords_that_the_model_swallows():
    model, batch = Classifier(), {"x": torch.randn(9, 6), "token_type_ids": torch.zeros(9).long()}
    fast = interpret(qt.quantize(model, [batch]), batch)
    assert relative_error(fast(**batch), model(**batch)) < 0.02


def test_mask_that_holds_minus_infinity():
    model, x = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True).eval(), torch.randn(4, 6, 8)
    mask = nn.Transformer.generate_square_subsequent_mask(6)
    fast = interpret(qt.quantize(model, [(row[None], mask) for row in x]), (x, mask), strict=True)
    assert relative_error(fast(x, mask), model(x, mask)) < 0.02


@pytest.mark.parametrize(
    "options",
    [{"dynamic": True}, {"dynamic": ["batch"]}, {"dynamic": {"batch": True}}, {"names": True}],
    ids=str,
)
def test_sizes_in_another_library_s_form(options):
    with pytest.raises(TypeError, match=r'must .*\[\("batch"'):
        interpret(lambda x: x, torch.ones(2), **options)


def test_importing_torchao_says_nothing():
    code = "import qtensor, logging; logging.getLogger('torchao').warning('Failed to load a.so')"
    code += "; logging.getLogger('torchao').warning('Other news')"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stderr == "Other news\n"
