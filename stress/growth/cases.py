"""Requests and replies of any size. At size 1, each is as large as what agents usually send."""

import json

from tests.harness import samples as s
from tests.simulators import Call, Reply, Search, Source

_HI = s.said("user", "Hi")
_LINE = "It snows in Omsk, and в Томске too. " * 27


def tool(name, schema=None):
    properties = {f"field_{n}": {"type": "string", "description": f"A field of {name}."} for n in range(10)}
    return {"type": "function", "name": name, "parameters": schema or {"type": "object", "properties": properties}}


def ref_bomb(mark, levels=12):
    """Under 2 KB, and 4 ** levels nodes if every reference were followed."""
    defs = {f"d{n}": {"properties": {key: {"$ref": f"#/$defs/d{n + 1}"} for key in "abcd"}} for n in range(levels)}
    return {"$ref": "#/$defs/d0", "description": str(mark), "$defs": defs | {f"d{levels}": {"type": "string"}}}


def _many(size, usual):
    return range(round(size * usual))


def _pairs(ids):
    return [_HI, *(item for each in ids for item in (s.call(each), s.output(each)))]


def _schema(schema):
    return {"input": [_HI], "tools": [tool("f", schema) | {"strict": True}]}


def _namespace(description, tools):
    return {"type": "namespace", "name": "docs", "description": description, "tools": tools}


def _one_field(n):
    return {
        "type": "object",
        "properties": {f"p{n}": {"type": "string"}, "same": {"minimum": n}},
        "required": [f"p{n}"],
    }


# Each function takes a size and returns a Responses body.
REQUESTS = {
    "history": lambda size: {"input": [s.said(("user", "assistant")[n % 2], _LINE) for n in _many(size, 200)]},
    "one role throughout": lambda size: {"input": [s.said("user", _LINE) for _ in _many(size, 200)]},
    "one long turn": lambda size: {"input": [_HI, *(s.said("assistant", _LINE) for _ in _many(size, 200))]},
    "tools": lambda size: {"input": [_HI], "tools": [tool(f"f{n}") for n in _many(size, 20)]},
    "calls": lambda size: {"input": _pairs(f"call_{n}" for n in _many(size, 100))},
    "past argument": lambda size: {"input": [_HI, s.call("a", arguments=json.dumps({"a": "x" * round(size * 5e5)}))]},
    "equal call ids": lambda size: {"input": _pairs("a" for _ in _many(size, 100))},
    "equal ids in one turn": lambda size: {
        "input": [_HI, *(item for item in (s.call("a"), s.output("a")) for _ in _many(size, 200))]
    },
    "equal ids left unanswered": lambda size: {
        "input": [*(item for _ in range(2) for item in (_HI, *(s.call("a") for _ in _many(size, 100)))), s.output("a")]
    },
    "ids that look renumbered": lambda size: {
        "input": _pairs([*(f"a_{n}" for n in _many(size, 100)), *("a" for _ in _many(size, 100))])
    },
    "colliding names": lambda size: {
        "input": [_HI, *(s.call(f"c{n}", f"f{chr(0x4E00 + n)}") for n in _many(size, 100))],
    },
    "allowed tools": lambda size: {
        "input": [_HI],
        "tools": [_namespace("", [{"type": "function", "name": f"f{n}"} for n in _many(size, 100)])],
        "tool_choice": {
            "type": "allowed_tools",
            "tools": [{"type": "function", "name": f"f{n}"} for n in _many(size, 100)],
        },
    },
    "namespace description": lambda size: {
        "input": [_HI],
        "tools": [_namespace("x" * round(size * 20_000), [tool(f"f{n}") for n in _many(size, 12)])],
    },
    "ref bombs": lambda size: {"input": [_HI], "tools": [tool(f"f{n}", ref_bomb(n)) for n in _many(size, 12)]},
    "wide allOf": lambda size: _schema({"allOf": [_one_field(n) for n in _many(size, 300)]}),
    "wide anyOf": lambda size: _schema({"anyOf": [_one_field(n) for n in _many(size, 300)]}),
    "one ref many times": lambda size: _schema(
        {
            "anyOf": [{"$ref": "#/$defs/a"} for _ in _many(size, 100)],
            "$defs": {"a": {"properties": {f"p{n}": {"type": "string"} for n in _many(size, 100)}}},
        }
    ),
}

_TOOLS = {"input": [_HI], "tools": [s.WEATHER]}
_THINK = {"input": [_HI], "reasoning": {"effort": "high", "summary": "auto"}}
_SEARCH = {"input": [_HI], "tools": [{"type": "web_search"}]}


def _cited(count):
    sources = [Source(f"https://example.com/{n}", cites=f"снег {n}.") for n in range(count)]
    return Reply([f"Идёт снег {n}. " for n in range(count)], search=Search(sources=sources))


# Each function takes a size and returns a Responses body and the model's reply.
REPLIES = {
    "frames": lambda size: ({"input": [_HI]}, Reply(["word "] * round(size * 2000))),
    "blank frames": lambda size: ({"input": [_HI]}, Reply([" " * 50] * round(size * 1000) + ["."])),
    "thoughts": lambda size: (_THINK, Reply("So", reasoning=["word "] * round(size * 1000), calls=[Call("weather")])),
    "argument": lambda size: (_TOOLS, Reply(calls=[Call("weather", {"city": "x" * round(size * 5e5)})])),
    "items after an open call": lambda size: (
        _TOOLS,
        Reply(calls=[Call("weather", {"city": str(n)}) for n in _many(size, 100)]),
    ),
    "citations": lambda size: (_SEARCH, _cited(round(size * 50))),
}
