"""The tools of one turn, as plain functions under the provider's names."""

import functools
from collections.abc import Iterator

from msgspec.structs import replace

from gateway.core import rules
from gateway.core.errors import invalid, unsupported
from gateway.core.profile import Feature
from gateway.core.turn import Call, CallKind, HostedTool, Tool, ToolName
from gateway.providers.draft import Draft
from gateway.providers.lowering import freeform
from gateway.providers.lowering.conversation import Choice, Function
from gateway.providers.lowering.names import Key, NameRules, Names, key_of

_NO_ARGUMENTS = b'{"type":"object","properties":{}}'
MAX_REPEATED = 500  # Characters. A longer description of a namespace is told once, and not with each of its tools.
_HOSTED = {
    feature.value: feature
    for feature in (
        Feature.WEB_SEARCH,
        Feature.CODE_INTERPRETER,
        Feature.IMAGE_GENERATION,
        Feature.PAGE_READING,
        Feature.MODEL_3D,
    )
}


class Toolbox:
    def __init__(self, draft: Draft, name_rules: NameRules) -> None:
        self.by_name: dict[str, Tool] = {}
        self._draft = draft
        self._names = Names(name_rules)
        self._functions: dict[Key, Function] = {}
        self._called: set[Key] = set()
        self._hosted: dict[str, HostedTool] = {}
        for tool in draft.turn.tools:
            if isinstance(tool, HostedTool):
                self._hosted.setdefault(tool.name, tool)
            else:
                self._declare(tool)

    def add(self, tool: Tool, *, found: bool = False) -> str:
        """Offers a tool, and gives its name. Its declaration stands over what a search found, or else the last find."""
        key = key_of(tool.namespace, tool.name, tool.kind)
        name = self._names[key]
        if key not in self._functions or self._functions[key].found:
            self._functions[key] = _function(name, tool, found)
            self.by_name[name] = tool
        return name

    def name_of(self, call: Call) -> str:
        key = key_of(call.namespace, call.name, call.kind)
        name = self._names[key]
        self._called.add(key)
        if name not in self.by_name:
            self.by_name[name] = Tool(call.kind, call.name, "", namespace=call.namespace)
        return name

    def offer(self) -> tuple[list[Function], list[HostedTool], Choice]:
        """What the model is offered, once the history has added what its searches found."""
        draft, asked = self._draft, self._draft.turn.choice
        if not self._called <= self._functions.keys():
            draft.apply(rules.UNDECLARED_TOOL)
        functions, hosted = list(self._functions.values()), list(self._hosted.values())
        forced = asked.mode == "required" and asked.only is not None and len(asked.only) == 1
        named = [self._find(name) for name in asked.only or ()]
        if asked.only is not None and not forced:
            chosen = set(map(id, named))
            functions = [function for function in functions if id(function) in chosen]
            hosted = [tool for tool in hosted if id(tool) in chosen]
        if functions:
            draft.require(Feature.FUNCTIONS, "tools")
            functions = list(_with_namespaces_told(functions))
        # With nothing else to call, a required call forces what hosted tools there are.
        insisted = named if forced else hosted if asked.mode == "required" and not functions else []
        usable = [tool for tool in hosted if self._usable(tool, bool(functions), insisted=tool in insisted)]
        if not (functions or usable):
            if asked.mode == "required":
                raise invalid(draft.turn.path_of("choice"), "A call is required, but no tool is offered.")
            return [], [], Choice()
        match named if forced else [*functions, *usable]:
            case [Function(name)] if asked.mode == "required":
                return functions, usable, Choice("required", function=name)
            case [HostedTool(name)] if asked.mode == "required":
                return functions, usable, Choice("required", hosted=name)
        return functions, usable, Choice(asked.mode)

    def _declare(self, tool: Tool) -> None:
        earlier = self._functions.get(key_of(tool.namespace, tool.name, tool.kind))
        if earlier and (earlier.source.kind, earlier.source.schema) != (tool.kind, tool.schema):
            raise invalid(tool.path, f"Another tool, {earlier.source.path}, has the same name. Rename one.")
        self.add(tool)

    def _find(self, name: ToolName) -> Function | HostedTool:
        found: Function | HostedTool | None
        if name.hosted:
            found = self._hosted.get(name.name) or self._functions.get(key_of(None, name.name, CallKind.SEARCH))
        elif not (found := self._functions.get(key_of(name.namespace, name.name))):
            # The public choice has no place for a namespace, so a bare name may mean a tool inside one.
            found = None if name.namespace else self._by_bare_name.get(name.name)
        if found is None:
            raise invalid(self._draft.turn.path_of("choice"), "It must name exactly one of the offered tools.")
        return found

    @functools.cached_property
    def _by_bare_name(self) -> dict[str, Function | None]:
        """None for a name that several tools have."""
        found: dict[str, Function | None] = {}
        for function in self._functions.values():
            found[function.source.name] = None if function.source.name in found else function
        return found

    def _usable(self, tool: HostedTool, beside_functions: bool, *, insisted: bool) -> bool:
        draft, feature = self._draft, _HOSTED.get(tool.name)
        if feature is None:
            why = f"No route runs the {tool.name} tool."
        elif not draft.selection.can(feature):
            why = draft.lack_of(feature)
        elif beside_functions and not draft.selection.can(Feature.HOSTED_WITH_FUNCTIONS):
            why = draft.lack_of(Feature.HOSTED_WITH_FUNCTIONS)
        else:
            return True
        if insisted:
            raise unsupported(draft.turn.path_of("choice"), why)
        draft.apply(rules.HOSTED_TOOL, tool.path)
        return False


def note_unenforced(functions: list[Function], draft: Draft, *, strict: bool = True) -> None:
    """Reports the grammars of lowered tools, and their `strict` too unless the encoder sees to that."""
    for function in functions:
        if function.source.grammar:
            draft.apply(rules.GRAMMAR, f"{function.source.path}.format")
        if strict and function.source.strict:
            draft.apply(rules.STRICT, f"{function.source.path}.strict")


def _function(name: str, tool: Tool, found: bool) -> Function:
    if tool.kind is CallKind.FREEFORM:
        description, schema = freeform.describe(tool), freeform.SCHEMA
    else:
        description, schema = tool.description, tool.schema or _NO_ARGUMENTS
    return Function(name, description, schema, tool, found)


def _with_namespaces_told(functions: list[Function]) -> Iterator[Function]:
    tellers: dict[str, str] = {}
    for function in functions:
        if about := function.source.namespace_description:
            if len(about) > MAX_REPEATED and (teller := tellers.setdefault(about, function.name)) != function.name:
                about = f"see the description of {teller}."
            description = f"{function.description}\n\nAbout the {function.source.namespace} tools: {about}".lstrip()
            function = replace(function, description=description)
        yield function
