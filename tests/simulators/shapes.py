"""The shape of a request body, written as a Python value.

    str, int, float, bool, dict, list   a value of that type; `object` is any value
    {"a", "b"}                          one of these strings
    [shape]                             an array of that shape
    {"name!": shape, "note": shape}     an object with these fields and no others; "!" marks those it needs
    {"name!": shape, ...: object}       the same, open to other fields
    (shape, shape)                      whichever has the value's type
    Tagged(text={...}, image={...})     an object whose "type" picks its fields

A null counts as an absent field.
"""


class Tagged(dict):
    pass


class Misfit(Exception):
    """Where a body leaves its shape. `kind` is "unknown", "missing", "type" or "value"; a provider words it."""

    def __init__(self, kind, path, expected=None):
        self.kind, self.path, self.expected = kind, path, expected

    @property
    def dotted(self):
        return ".".join(map(str, self.path))

    @property
    def indexed(self):
        return indexed(self.path)


def indexed(path):
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")


_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean", dict: "object", list: "array"}


def check(value, shape, path=()):
    options = shape if isinstance(shape, tuple) else (shape,)
    shape = next((option for option in options if _has_type(value, _type_of(option))), None)
    match shape:
        case None:
            raise Misfit("type", path, " or ".join(_NAMES[_type_of(option)] for option in options))
        case set() if value not in shape:
            raise Misfit("value", path, ", ".join(map(repr, sorted(shape))))
        case [item]:
            for index, element in enumerate(value):
                check(element, item, (*path, index))
        case Tagged():
            _check_fields(value, {"type!": set(shape), ...: object}, path)
            _check_fields(value, {"type": str, **shape[value["type"]]}, path)
        case dict():
            _check_fields(value, shape, path)


def _check_fields(value, shape, path):
    for name, field in value.items():
        expected = shape.get(f"{name}!", shape.get(name, shape.get(...)))
        if expected is None:
            raise Misfit("unknown", (*path, name))
        if field is not None:
            check(field, expected, (*path, name))
    for name in shape:
        if name is not ... and name.endswith("!") and value.get(name[:-1]) is None:
            raise Misfit("missing", (*path, name[:-1]))


def _type_of(shape):
    match shape:
        case type():
            return shape
        case set():
            return str
        case list():
            return list
    return dict


def _has_type(value, expected):
    return expected in (object, type(value)) or (expected is float and type(value) is int)
