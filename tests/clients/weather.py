"""The task that every client is given."""

from typing import Literal

from pydantic import BaseModel

QUESTION = "What is the weather in Oslo?"
# No model guesses this, so an answer that has it shows that the tool's result got through.
RESULT = "It is 37 degrees in Oslo."


class Weather(BaseModel):
    """Gives the weather in a city."""

    city: Literal["Oslo", "Lima"]
