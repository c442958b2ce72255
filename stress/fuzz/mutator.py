"""Mutations that keep JSON valid. New fields come from the wire structs, and words from the parser's own source."""

import ast
import copy
import importlib
import json
import pkgutil
import random
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import atheris
from msgspec import Struct, inspect

HEAD = 3  # Bytes before the JSON, which a target uses to choose a route and other options.

_NUMBERS = (0, 1, 2, 3, -1, 7, 1024, 2**31, 2**63, -(2**63), 2**64, 10**30)
_TEXTS = (
    *("", " ", "\n", "a", "b", "\x00", "я" * 70, "😀", "\u2028", "²", "{", "{}", "[]", "null", "#", "%ff", "\ud83d"),
    *('{"a":1e999}', '{"a":"\\ud83d"}', '{"input":1}', '{"a":' + "[" * 120 + "]" * 120 + "}", "[" * 1100),
    *(
        "data:",
        "data:;base64,",
        "data:image/png;base64,!",
        "data:text/plain;base64,/w==",
        "http://[",
        "gw1_",
        "<think>",
    ),
)
_EDGE_VALUES = (None, True, False, 0.5, 1e308, [], {}, [[]], [None], [{}], {"": {}}, *_NUMBERS, *_TEXTS)


class Mutator:
    def __init__(self, packages, seeds):
        self._structs = defaultdict(list)  # By each field's name, and by tag.
        self._seen = defaultdict(list)  # The seeds' values, by their key.
        self._random = random.Random()
        words, known = set(), set()
        for module in _modules(packages):
            tree = ast.parse(Path(module.__file__).read_text())
            words |= {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
            for each in vars(module).values():
                if isinstance(each, type) and issubclass(each, Struct) and each.__module__ == module.__name__:
                    with suppress(TypeError):  # The struct has no JSON form.
                        self._index_structs(inspect.type_info(each), known)
        self._words = sorted(word for word in words if isinstance(word, str) and len(word) < 60 and " " not in word)
        for seed in seeds:
            for container, slot, key in _positions([json.loads(seed[HEAD:])]):
                self._seen[key].append(container[slot])

    def __call__(self, data, max_size, seed):
        rng = self._random
        rng.seed(seed)
        head = bytearray(data[:HEAD].ljust(HEAD))
        if rng.random() < 0.3:
            head[rng.randrange(HEAD)] = rng.randrange(256)
        try:
            root = [json.loads(data[HEAD:])]
            if rng.random() < 0.93:
                for _ in range(rng.choice((1, 1, 2, 4))):
                    self._change(*rng.choice(list(_positions(root))))
                changed = bytes(head) + json.dumps(root[0]).encode()
                return changed if len(changed) <= max_size else data
        except (ValueError, RecursionError, IndexError):
            pass
        return atheris.Mutate(data, max_size)

    def _change(self, container, slot, key):
        rng, value = self._random, container[slot]
        match rng.randrange(10), value:
            case 0, _:
                del container[slot]
            case 1, _:
                container[slot] = copy.deepcopy(rng.choice(_EDGE_VALUES))
            case 2 | 3, _:
                container[slot] = self._for_key(key)
            case 4, list():
                rng.shuffle(value)
            case _, list():
                new = rng.choice(value) if value and rng.random() < 0.4 else self._for_key(f"{key}[]")
                value.insert(rng.randint(0, len(value)), copy.deepcopy(new))
            case _, dict():
                self._add_field(value)
            case 4 | 5, str():
                at, word = rng.randint(0, len(value)), self._word()
                container[slot] = rng.choice((value[:at], value[:at] + word + value[at:], value * 3))
            case _, str():
                container[slot] = self._word()
            case _, bool():
                container[slot] = not value
            case _:
                container[slot] = rng.choice(_NUMBERS)

    def _add_field(self, value):
        rng = self._random
        marks = [value["type"]] if isinstance(value.get("type"), str) else value
        structs = [struct for mark in marks for struct in self._structs.get(mark, ()) if struct.fields]
        if structs and rng.random() < 0.9:
            field = rng.choice(rng.choice(structs).fields)
            value[field.encode_name] = self._generate(field.type, field.encode_name)
        else:
            key = rng.choice(rng.choice((self._words, list(self._seen))))
            value[key] = self._for_key(key)

    def _for_key(self, key):
        rng, name = self._random, key.removesuffix("[]")
        shapes = [field.type for it in self._structs.get(name, ()) for field in it.fields if field.encode_name == name]
        if shapes and rng.random() < 0.5:
            generated = self._generate(rng.choice(shapes), name)
            return generated[0] if name != key and isinstance(generated, list) and generated else generated
        return copy.deepcopy(rng.choice(self._seen.get(key) or _EDGE_VALUES))

    def _generate(self, shape, key, depth=0):
        rng = self._random
        match shape:
            case inspect.UnionType(types=options):
                return self._generate(rng.choice(options), key, depth)
            case inspect.StructType() if depth < 5:
                fields = [field for field in shape.fields if field.required or rng.random() < 0.3]
                tag = {shape.tag_field: shape.tag} if shape.tag_field else {}
                return tag | {it.encode_name: self._generate(it.type, it.encode_name, depth + 1) for it in fields}
            case inspect.ListType(item_type=item):
                return [self._generate(item, f"{key}[]", depth + 1) for _ in range(rng.randrange(3))]
            case inspect.LiteralType(values=values):
                return rng.choice(values)
            case inspect.StrType():
                seen = [value for value in self._seen.get(key, ()) if isinstance(value, str)]
                return rng.choice(seen) if seen and rng.random() < 0.6 else self._word()
            case inspect.IntType() | inspect.FloatType():
                return rng.choice(_NUMBERS)
            case inspect.BoolType():
                return rng.random() < 0.5
            case inspect.NoneType():
                return None
        return copy.deepcopy(rng.choice(self._seen.get(key) or _EDGE_VALUES))

    def _word(self):
        return self._random.choice(self._random.choice((self._words, _TEXTS)))

    def _index_structs(self, shape, known):
        if isinstance(shape, inspect.StructType) and shape.cls not in known:
            known.add(shape.cls)
            self._structs[shape.tag].append(shape)
            for field in shape.fields:
                self._structs[field.encode_name].append(shape)
                self._index_structs(field.type, known)
        for inner in (*getattr(shape, "types", ()), *filter(None, [getattr(shape, "item_type", None)])):
            self._index_structs(inner, known)


def _positions(container, key=""):
    for slot in container if isinstance(container, dict) else range(len(container)):
        name = slot if isinstance(container, dict) else f"{key}[]"
        yield container, slot, name
        if isinstance(container[slot], dict | list):
            yield from _positions(container[slot], name)


def _modules(packages):
    for name in packages:
        package = importlib.import_module(f"gateway.{name}")
        yield package
        for found in pkgutil.walk_packages(getattr(package, "__path__", []), f"{package.__name__}."):
            yield importlib.import_module(found.name)
