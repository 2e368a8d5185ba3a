"""Applying masks to logits, where those lie."""

import sys
from typing import Any, TypeVar

_Logits = TypeVar("_Logits")


def mask_logits(logits: _Logits, mask: Any) -> _Logits:
    """Sets the logit of each token that `mask` does not allow to minus infinity, in place, and returns `logits`.

    They are a NumPy array, or a PyTorch tensor on any device, of any floating type. `mask` is an int32 array with the
    same rows. Logits past its end are masked too. NaN is not looked for.
    """
    array: Any = logits
    torch = sys.modules.get("torch")
    if torch and isinstance(array, torch.Tensor):
        array.masked_fill_(masked_tokens(torch.as_tensor(mask).to(array.device), array.shape[-1]), -torch.inf)
    else:
        import numpy

        words = numpy.ascontiguousarray(mask, dtype="<i4")
        allowed = numpy.unpackbits(words.view(numpy.uint8), axis=-1, count=array.shape[-1], bitorder="little")
        numpy.copyto(array, -numpy.inf, where=allowed == 0)
    return logits


def masked_tokens(mask: Any, width: int) -> Any:
    """From a tensor of masks to `width` booleans for each, on its device: True where the token is masked."""
    import torch

    words = mask.view(torch.int32)
    if (missing := -(-width // 32) - words.shape[-1]) > 0:
        words = torch.nn.functional.pad(words, (0, missing))
    shifts = torch.arange(8, dtype=torch.uint8, device=words.device)
    bits = words.contiguous().view(torch.uint8).unsqueeze(-1) >> shifts & 1
    return bits.flatten(-2)[..., :width] == 0
