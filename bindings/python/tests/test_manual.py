import re

from support import ROOT


def test_the_examples_of_the_manual_run_in_order(capsys):
    examples = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/python.md").read_text(), re.MULTILINE | re.DOTALL)
    names = {}
    for example in examples:
        exec(example, names)  # noqa: S102
        assert capsys.readouterr().out
    assert names["processor"].result(names["output"]).value.tool_calls[0].name == "weather"
