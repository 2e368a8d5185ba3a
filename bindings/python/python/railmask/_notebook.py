"""A run as HTML for a notebook cell. It has no script and no style sheet, which notebooks may strip."""

import codecs
import math
from html import escape
from typing import Any

# Each kind of step has a colour that suits light and dark themes, and an underline for those who cannot tell colours.
_KINDS = {
    "free": ("the model's first choice was allowed", "#8882", "none"),
    "overruled": ("its first choice was masked", "#e8590c55", "solid"),
    "forced": ("nothing else was allowed", "#228be644", "dotted"),
    "steered": ("the token limit steered", "#ae3ec955", "double"),
}


def run_html(steps: list[dict[str, Any]], notes: list[str]) -> str:
    """The steps of a trace, with a legend and these notes."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    tokens = "".join(_span(step["kind"], decoder.decode(_bytes(step["token"])), _tooltip(step)) for step in steps)
    used = {step["kind"] for step in steps}
    legend = " &ensp;".join(f"{_span(kind, kind, '')} {escape(_KINDS[kind][0])}" for kind in _KINDS if kind in used)
    remarks = "".join(f"<div><b>{escape(note)}</b></div>" for note in notes)
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f'<pre style="white-space:pre-wrap;line-height:1.8">{tokens}</pre>'
        f'<div style="font-size:smaller">{legend}</div>{remarks}</div>'
    )


def _span(kind: str, text: str, tooltip: str) -> str:
    _, colour, line = _KINDS[kind]
    style = f"background:{colour};border-bottom:3px {line};border-radius:2px;margin-right:1px"
    return f'<span style="{style}" title="{escape(tooltip)}">{escape(text)}</span>'


def _bytes(token: dict[str, Any]) -> bytes:
    return token["bytes"].encode() if isinstance(token["bytes"], str) else bytes(token["bytes"])


def _tooltip(step: dict[str, Any]) -> str:
    lines = [f"token {step['token']['id']}: {_KINDS[step['kind']][0]}"]
    if "cut" in step:
        lines.append(f"cut by {step['cut']['keyword']}")
    if "odds" in step:
        odds = step["odds"]
        lines.append(f"probability {math.exp(odds['logprob']):.1%}; the mask removed {odds['removed']:.1%}")
        for candidate in odds["before"][:5]:
            text = _bytes(candidate["token"]).decode(errors="replace")
            lines.append(f"{math.exp(candidate['logprob']):.1%} {text!r}{' (masked)' * ('masked' in candidate)}")
    return "\n".join(lines)
