"""Holds the export of a step against the model, and learns the model's conventions on the way.

The exporter takes every size to be 2 or more, and a model may look ahead, or keep something outside
of its cache. So the graph runs on an empty cache, and then on one token of one row, and must give
what the model gives for the whole.
"""

import math
from typing import Any

import torch
from torch import Tensor, fx
from transformers import PreTrainedModel

from .._capture.places import describe_error, place_of_function, summarize
from .._errors import CompileError
from ._losses import cross_entropy
from ._marks import APPENDED
from ._step import Inputs, name_decoder_inputs

# The relative error that sums in another order explain.
_TOLERANCE = 1e-3
# In a quantized model those flip codes, which can cost as much as all its rounding does.
_QUANTIZED_TOLERANCE = 0.5
_IGNORED_LABEL = -100


class _CachingInterpreter(fx.Interpreter):
    """Keeps keys and values from one run to the next, where the graph has its marks."""

    def __init__(self, graph: fx.GraphModule) -> None:
        super().__init__(graph)
        self.extra_traceback = False
        self.kept: dict[str, Tensor] = {}

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is not APPENDED:
            return super().call_function(target, args, kwargs)
        new, past, name = args
        self.kept[name] = torch.cat([self.kept[name][: len(new)], new], 2) if past else new
        return self.kept[name]

    def call_module(self, target: Any, args: Any, kwargs: Any) -> Any:
        # The guards are judged when the entries are compiled.
        return None if target == "_guards_fn" else super().call_module(target, args, kwargs)


def _measure_error(actual: Tensor, expected: Tensor) -> float:
    """Returns the largest relative error of a token's logits. A NaN is an infinite one."""
    # An offset that all logits share means nothing, and neither does the size of a barred one.
    finite = (x.nan_to_num(math.nan, 0, 0) for x in (actual, expected))
    actual, expected = (x - x.mean(1, keepdim=True) for x in finite)
    errors = (actual - expected).norm(dim=1) / expected.norm(dim=1).clamp_min(torch.finfo().tiny)
    return float(errors.nan_to_num(math.inf).max())


def _find_label_shift(logits: Tensor, labels: Tensor, loss: Tensor | None) -> int | None:
    if loss is not None:
        for shift in (0, 1):
            if math.isclose(cross_entropy(logits, labels, shift), loss, rel_tol=1e-6):
                return shift
    return None


class Trial:
    """Runs the model as it was loaded, with no positions given, and keeps the results."""

    def __init__(self, model: PreTrainedModel, inputs: Inputs, is_quantized: bool) -> None:
        self._inputs, self._place = inputs, place_of_function(model.forward)
        self._tolerance = _QUANTIZED_TOLERANCE if is_quantized else _TOLERANCE
        ids, mask = inputs.input_ids, inputs.attention_mask
        # Of the logits at the padding, even the last counts for no label.
        labels = ids.masked_fill(mask.cumsum(1) < 2, _IGNORED_LABEL)
        result = self._run(model, ids, labels)
        self._logits: Tensor = result.logits
        self.label_shift = _find_label_shift(result.logits, labels, result.get("loss"))
        # With the same shapes, even a quantized model repeats its bits.
        other = self._run(model, torch.cat([ids[:, :-1], ids[:, -1:] + 1], 1), None)
        if _measure_error(other.logits[-1, :-1], self._logits[-1, :-1]) > _TOLERANCE:
            raise CompileError(
                f"{self._place.prefix}error: the model's logits depend on later tokens, so its "
                "keys and values cannot be cached"
            )

    def _run(self, model: PreTrainedModel, ids: Tensor, labels: Tensor | None) -> Any:
        inputs = self._inputs
        source = {model.main_input_name: inputs.source, "attention_mask": inputs.source_mask}
        keywords = {name: x for name, x in source.items() if x is not None}
        keywords |= name_decoder_inputs(model, input_ids=ids, attention_mask=inputs.attention_mask)
        try:
            return model(**keywords, labels=labels, use_cache=False, return_dict=True)
        except Exception as error:
            message = f"PyTorch cannot run the model on token ids: {summarize(error)}"
            raise CompileError(describe_error(error, message)) from error

    def _measure(self, graph: fx.GraphModule, positions: Tensor) -> float:
        whole, interpreter = (
            self._inputs._replace(position_ids=positions),
            _CachingInterpreter(graph),
        )
        ids, kept = whole.input_ids, whole.logits_to_keep
        first = whole._replace(
            input_ids=ids[:, :-1],
            position_ids=positions[:, :-1],
            logits_to_keep=kept[:, :-1].flip(1),
        )
        last = whole._replace(
            input_ids=ids[:, -1:],
            position_ids=positions[:, -1:],
            logits_to_keep=kept[:, :1],
            past=ids[:, :-1],
        )
        is_real = whole.attention_mask[:, :-1].bool()
        early = interpreter.run(*first.tensors).flip(1)[is_real]
        late = interpreter.run(*(x[:1] for x in last.tensors))[0]
        expected = torch.cat([self._logits[:, :-1][is_real], self._logits[:1, -1]])
        return _measure_error(torch.cat([early, late]), expected)

    def check(self, graph: fx.GraphModule) -> bool:
        """Refuses a graph that differs. Returns whether the model's positions skip the padding."""
        if not graph.graph.find_nodes(op="call_function", target=APPENDED):
            raise CompileError(f"{self._place.prefix}error: the model keeps no keys and values")
        inputs = self._inputs
        by_index = self._measure(graph, inputs.logits_to_keep)
        is_doubtful = by_index > self._tolerance / 10
        by_count = self._measure(graph, inputs.position_ids) if is_doubtful else math.inf
        if (error := min(by_index, by_count)) > self._tolerance:
            raise CompileError(
                f"{self._place.prefix}error: token by token, the model's logits differ by "
                f"{error:.1%} from those for a whole text; it may count positions in a way of its "
                "own, or keep state outside of its cache"
            )
        # Rotary embeddings give the same in both ways, but for the noise.
        return by_count < by_index / 2
