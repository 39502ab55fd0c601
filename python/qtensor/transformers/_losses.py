"""What a model does with its `labels`."""

import torch
from torch import Tensor
from torch.nn import functional
from transformers import PreTrainedModel


def cross_entropy(logits: Tensor, labels: Tensor, shift: int) -> Tensor:
    """With a `shift` of 1, the logits of each position are judged by the label of the next."""
    predictions = logits[:, : logits.shape[1] - shift]
    return functional.cross_entropy(predictions.flatten(0, 1), labels[:, shift:].flatten())


def shift_labels(model: PreTrainedModel, labels: Tensor) -> Tensor:
    """Returns the ids from which the decoder of an encoder-decoder is to predict `labels`."""
    if hasattr(model, "prepare_decoder_input_ids_from_labels"):
        ids: Tensor = model.prepare_decoder_input_ids_from_labels(labels)
        return ids
    start = torch.full_like(labels[:, :1], model.config.decoder_start_token_id)
    ids = torch.cat([start, labels[:, :-1]], 1)
    return ids.masked_fill(ids < 0, model.config.pad_token_id)
