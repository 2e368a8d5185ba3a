from pathlib import Path
from typing import Literal

import numpy
from pydantic import BaseModel, Field

ROOT = Path(__file__).parent.parent.parent.parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Poem(BaseModel):
    poem: str = Field(min_length=150, max_length=200)


class Review(BaseModel):
    mood: Literal["good", "bad"] = Field(description="How the writer felt")
    stars: int = Field(ge=1, le=5)


def ask(text):
    return [{"role": "user", "content": text}]


def allowed(mask):
    """The tokens of a mask."""
    return numpy.flatnonzero(numpy.unpackbits(numpy.asarray(mask).view(numpy.uint8), bitorder="little")).tolist()


def mask_of(guide, vocabulary):
    mask = numpy.zeros(vocabulary.mask_words, dtype=numpy.int32)
    guide.fill_mask(mask)
    return mask
