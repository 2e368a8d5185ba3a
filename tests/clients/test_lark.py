"""Grammars with %ignore, held against the `lark` package in both directions."""

import functools
import json
import subprocess

import lark
import pytest

from conftest import BINARY, ROOT

GRAMMARS = ROOT / "tests/clients/grammars"
WALKS = 200

# What people write in each grammar.
ORDINARY = {
    "sql": [
        "SELECT name FROM users;",
        "select*from t where a=1 and b<>'it''s' order by a desc,b limit 10;",
        "-- Totals\nSELECT DISTINCT sum(o.total)+1 AS spent, a - -b\nFROM orders\n  WHERE NOT x IS NULL; -- done\n",
    ],
    "json": ['{"a":[1,-2.5e3,true],"b":null}', '{\n  "a": [\n    1,\n    2\n  ]\n}\n', '1 2 "a""b"[]true false'],
    "calculator": ["a+b", "f(x)", "2x**2-3(x//2)", "y = -x * -1.5e3", "\ta  b"],
    "config": ['# Who\n\n[user]\nname    = "José"  # a comment\r\n  ports=80 443\nhost = a.example-1\n', "\n"],
    "statements": ["move up 1 2 wait 10ms", "repeat 3 do\n    say hi!  # twice\n\n    move upleft 0 10\ndone\n"],
    "lisp": ["(a(b c)'d)", "; Doubles\n(define (f x)\n  #| two\n  lines |# (* x 2))\n\n\n(f -1.5)"],
    "lines": ["a:b c\n", "José := b  # why\n\n  # more\nc : d\n"],
    "c": [
        "int f(){return a+b*-c/d;}",
        (
            "/* Sums. */\nconst long *sum(struct node *n, int k) {\n\tint i = 0x1f; // start\n"
            "\tdo { i += n->v[k++] << 2; p = &*q; } while (i-- > 0&&!f(i,1));\n"
            "\tif (a - -b) {} else return sizeof(x);\n}\n\nvoid g() {}\n"
        ),
    ],
}


@functools.cache
def parser(name, algorithm):
    source = (GRAMMARS / f"{name}.lark").read_text()
    return lark.Lark(source, parser=algorithm, keep_all_tokens=True, maybe_placeholders=False)


def railmask(*arguments, stdin=None):
    return subprocess.run([BINARY, *arguments], input=stdin, capture_output=True, check=False, timeout=300)


@functools.cache
def walks(name, *options):
    done = railmask("sample", "--grammar", GRAMMARS / f"{name}.lark", "-n", str(WALKS), "--seed", "1", *options)
    assert done.returncode == 0, done.stderr
    texts = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(texts) == WALKS
    return texts


def is_parsed(name, algorithm, text):
    try:
        parser(name, algorithm).parse(text)
    except lark.UnexpectedInput:
        return False
    return True


def has_keyword_as_name(name, text):
    """Lark's default parser allows that, as we do. Its LALR parser reserves keywords."""
    earley = parser(name, "earley")
    keywords = {terminal.pattern.value.lower() for terminal in earley.terminals if terminal.pattern.type == "str"}
    return any(earley.parse(text).scan_values(lambda token: token.type == "CNAME" and token.lower() in keywords))


def rejected_by_lalr(name, texts):
    return [text for text in texts if not is_parsed(name, "lalr", text) and not has_keyword_as_name(name, text)]


@pytest.mark.parametrize("name", ORDINARY)
def test_both_of_larks_parsers_read_every_walk(name):
    assert len(set(walks(name))) > WALKS / 2
    assert [text for text in walks(name) if not is_parsed(name, "earley", text)] == []
    assert rejected_by_lalr(name, walks(name)) == []


@pytest.mark.parametrize("options", ["--max-tokens=12", "--whitespace=compact", "--whitespace=any"])
@pytest.mark.parametrize("name", ORDINARY)
def test_lark_parses_every_walk_under_other_options(name, options):
    assert rejected_by_lalr(name, walks(name, options)) == []


def test_lark_tells_when_terminals_run_together():
    assert not all(is_parsed("statements", "earley", text) for text in walks("statements", "--spelling=any"))


@pytest.mark.parametrize(("name", "text"), [(name, text) for name, texts in ORDINARY.items() for text in texts])
def test_an_ordinary_text_is_accepted_by_both(name, text):
    assert is_parsed(name, "earley", text)
    done = railmask("check", "--grammar", GRAMMARS / f"{name}.lark", "-", stdin=text.encode())
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
