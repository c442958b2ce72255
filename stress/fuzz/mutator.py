"""Changes to JSON that keep it JSON. New fields come from the wire structs, and words from the parser's own source."""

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

HEAD = 3  # Bytes before the JSON, with which a target picks a route and the like.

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
_ODD = (None, True, False, 0.5, 1e308, [], {}, [[]], [None], [{}], {"": {}}, *_NUMBERS, *_TEXTS)


class Mutator:
    def __init__(self, packages, seeds):
        self._structs = defaultdict(list)  # By each field's name, and by tag.
        self._seen = defaultdict(list)  # The seeds' values, by the key that they stood under.
        self._random = random.Random()
        words, known = set(), set()
        for module in _modules(packages):
            tree = ast.parse(Path(module.__file__).read_text())
            words |= {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
            for each in vars(module).values():
                if isinstance(each, type) and issubclass(each, Struct) and each.__module__ == module.__name__:
                    with suppress(TypeError):  # It is no shape of JSON.
                        self._learn(inspect.type_info(each), known)
        self._words = sorted(word for word in words if isinstance(word, str) and len(word) < 60 and " " not in word)
        for seed in seeds:
            for holder, slot, key in _places([json.loads(seed[HEAD:])]):
                self._seen[key].append(holder[slot])

    def __call__(self, data, max_size, seed):
        chance = self._random
        chance.seed(seed)
        head = bytearray(data[:HEAD].ljust(HEAD))
        if chance.random() < 0.3:
            head[chance.randrange(HEAD)] = chance.randrange(256)
        try:
            root = [json.loads(data[HEAD:])]
            if chance.random() < 0.93:
                for _ in range(chance.choice((1, 1, 2, 4))):
                    self._change(*chance.choice(list(_places(root))))
                changed = bytes(head) + json.dumps(root[0]).encode()
                return changed if len(changed) <= max_size else data
        except (ValueError, RecursionError, IndexError):
            pass
        return atheris.Mutate(data, max_size)

    def _change(self, holder, slot, key):
        chance, value = self._random, holder[slot]
        match chance.randrange(10), value:
            case 0, _:
                del holder[slot]
            case 1, _:
                holder[slot] = copy.deepcopy(chance.choice(_ODD))
            case 2 | 3, _:
                holder[slot] = self._for_key(key)
            case 4, list():
                chance.shuffle(value)
            case _, list():
                new = chance.choice(value) if value and chance.random() < 0.4 else self._for_key(f"{key}[]")
                value.insert(chance.randint(0, len(value)), copy.deepcopy(new))
            case _, dict():
                self._add_field(value)
            case 4 | 5, str():
                at, word = chance.randint(0, len(value)), self._word()
                holder[slot] = chance.choice((value[:at], value[:at] + word + value[at:], value * 3))
            case _, str():
                holder[slot] = self._word()
            case _, bool():
                holder[slot] = not value
            case _:
                holder[slot] = chance.choice(_NUMBERS)

    def _add_field(self, value):
        chance = self._random
        marks = [value["type"]] if isinstance(value.get("type"), str) else value
        structs = [struct for mark in marks for struct in self._structs.get(mark, ()) if struct.fields]
        if structs and chance.random() < 0.9:
            field = chance.choice(chance.choice(structs).fields)
            value[field.encode_name] = self._grow(field.type, field.encode_name)
        else:
            key = chance.choice(chance.choice((self._words, list(self._seen))))
            value[key] = self._for_key(key)

    def _for_key(self, key):
        chance, name = self._random, key.removesuffix("[]")
        shapes = [field.type for it in self._structs.get(name, ()) for field in it.fields if field.encode_name == name]
        if shapes and chance.random() < 0.5:
            grown = self._grow(chance.choice(shapes), name)
            return grown[0] if name != key and isinstance(grown, list) and grown else grown
        return copy.deepcopy(chance.choice(self._seen.get(key) or _ODD))

    def _grow(self, shape, key, depth=0):
        chance = self._random
        match shape:
            case inspect.UnionType(types=options):
                return self._grow(chance.choice(options), key, depth)
            case inspect.StructType() if depth < 5:
                fields = [field for field in shape.fields if field.required or chance.random() < 0.3]
                tag = {shape.tag_field: shape.tag} if shape.tag_field else {}
                return tag | {it.encode_name: self._grow(it.type, it.encode_name, depth + 1) for it in fields}
            case inspect.ListType(item_type=item):
                return [self._grow(item, f"{key}[]", depth + 1) for _ in range(chance.randrange(3))]
            case inspect.LiteralType(values=values):
                return chance.choice(values)
            case inspect.StrType():
                seen = [value for value in self._seen.get(key, ()) if isinstance(value, str)]
                return chance.choice(seen) if seen and chance.random() < 0.6 else self._word()
            case inspect.IntType() | inspect.FloatType():
                return chance.choice(_NUMBERS)
            case inspect.BoolType():
                return chance.random() < 0.5
            case inspect.NoneType():
                return None
        return copy.deepcopy(chance.choice(self._seen.get(key) or _ODD))

    def _word(self):
        return self._random.choice(self._random.choice((self._words, _TEXTS)))

    def _learn(self, shape, known):
        if isinstance(shape, inspect.StructType) and shape.cls not in known:
            known.add(shape.cls)
            self._structs[shape.tag].append(shape)
            for field in shape.fields:
                self._structs[field.encode_name].append(shape)
                self._learn(field.type, known)
        for inner in (*getattr(shape, "types", ()), *filter(None, [getattr(shape, "item_type", None)])):
            self._learn(inner, known)


def _places(holder, key=""):
    for slot in holder if isinstance(holder, dict) else range(len(holder)):
        name = slot if isinstance(holder, dict) else f"{key}[]"
        yield holder, slot, name
        if isinstance(holder[slot], dict | list):
            yield from _places(holder[slot], name)


def _modules(packages):
    for name in packages:
        package = importlib.import_module(f"gateway.{name}")
        yield package
        for found in pkgutil.walk_packages(getattr(package, "__path__", []), f"{package.__name__}."):
            yield importlib.import_module(found.name)
