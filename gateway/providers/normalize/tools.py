"""The tools of one turn, as plain functions under the provider's names."""

import functools
import itertools
from collections.abc import Iterator

from msgspec.structs import replace

from gateway.core import rules
from gateway.core.errors import GatewayError, invalid, unsupported
from gateway.core.profile import Feature
from gateway.core.turn import HostedTool, Tool, ToolCall, ToolCallKind, ToolName
from gateway.providers.normalize import freeform
from gateway.providers.normalize.conversation import Choice, Function
from gateway.providers.normalize.hosted_options import (
    HostedRules,
    first_non_ignorable_option,
    options_not_sent,
    unsupported_max_tool_calls_error,
    unsupported_option_error,
    user_location_prompt,
)
from gateway.providers.normalize.names import Key, NameRules, ToolNameMap, tool_key
from gateway.providers.planning_state import PlanningState

_NO_ARGUMENTS = b'{"type":"object","properties":{}}'
MAX_REPEATED = 500  # Characters. A longer namespace description is sent once, not with each of its tools.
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
# These depend only on the tools and the route, so the system text stays the same as a history grows.
_NO_SEARCH = (
    "Built-in web search is not available here. If an answer needs the web and no other tool can reach it, "
    "say that you cannot search. Never claim to have searched when you have not."
)
_NO_TOOL = "The built-in {} tool is not available here. If an answer needs it, say so."


class ToolSet:
    def __init__(self, planning: PlanningState, name_rules: NameRules, hosted_rules: HostedRules) -> None:
        self.by_name: dict[str, Tool] = {}
        self.notes: list[str] = []  # What `resolve_tools_and_choice` adds to the system text.
        self._hosted_rules = hosted_rules
        self._found_counter = itertools.count(1)
        self._planning = planning
        self._names = ToolNameMap(name_rules)
        self._functions: dict[Key, Function] = {}
        self._called: dict[Key, str] = {}  # The tools that the history calls, with their names at the provider.
        self._not_loaded: dict[Key, Tool] = {}  # Deferred tools, on a route that cannot hide a tool from the model.
        self._hosted: dict[str, HostedTool] = {}
        for tool in planning.turn.tools:
            if isinstance(tool, HostedTool):
                self._add_hosted_tool(tool)
            elif tool.deferred and not (
                planning.selection.traits.get("deferred_tools") or self._is_named_in_tool_choice(tool)
            ):
                self._not_loaded[tool_key(tool.namespace, tool.name, tool.kind)] = tool
            else:
                self._add_declared_tool(tool)

    def add(self, tool: Tool, *, found: bool = False) -> str:
        """Adds a tool, and returns its name at the provider.

        A declared tool overrides one that a search found. Among found tools, the latest wins.
        """
        key = tool_key(tool.namespace, tool.name, tool.kind)
        name = self._names[key]
        if key not in self._functions or self._functions[key].found:
            self._functions[key] = _tool_to_function(name, tool, next(self._found_counter) if found else 0)
            self.by_name[name] = tool
        return name

    def register_past_call(self, call: ToolCall) -> str:
        key = tool_key(call.namespace, call.name, call.kind)
        if key in self._called:
            return self._called[key]
        name = self._called[key] = self._names[key]
        if key in self._not_loaded and key not in self._functions:
            self.add(self._not_loaded[key], found=True)
        if name not in self.by_name:
            self.by_name[name] = Tool(call.kind, call.name, "", namespace=call.namespace)
        return name

    def resolve_tools_and_choice(self) -> tuple[list[Function], list[HostedTool], Choice]:
        """The tools and the tool choice to send. Call it after the history has added the tools that searches found."""
        planning, choice = self._planning, self._planning.turn.choice
        if not self._called.keys() <= self._functions.keys():
            planning.apply_rule(rules.UNDECLARED_TOOL)
        functions, hosted = list(self._functions.values()), list(self._hosted.values())
        forced = choice.mode == "required" and choice.only is not None and len(choice.only) == 1
        named = [self._find_chosen_tool(name) for name in choice.only or ()]
        if choice.only is not None and not forced:
            chosen = set(map(id, named))
            functions = [function for function in functions if id(function) in chosen]
            hosted = [tool for tool in hosted if id(tool) in chosen]
        if functions:
            planning.require_feature(Feature.FUNCTIONS, "tools")
            functions = list(_with_namespace_descriptions(functions))
        # If there are no functions, `required` forces the hosted tools.
        required = named if forced else hosted if choice.mode == "required" and not functions else []
        allowed = named if forced else [] if choice.mode == "none" else hosted
        usable = [
            tool
            for tool in hosted
            if self._admit_hosted_tool(tool, bool(functions), required=tool in required, allowed=tool in allowed)
        ]
        if not (functions or usable):
            if choice.mode == "required":
                raise invalid(
                    planning.turn.path_of("choice"),
                    "A tool call is required, but the request has no tools. Add a tool.",
                )
            return [], [], Choice()
        match named if forced else [*functions, *usable]:
            case [Function(name)] if choice.mode == "required":
                return functions, usable, Choice("required", function=name)
            case [HostedTool(name)] if choice.mode == "required":
                return functions, usable, Choice("required", hosted=name)
        return functions, usable, Choice(choice.mode)

    def _is_named_in_tool_choice(self, tool: Tool) -> bool:
        return ToolName(tool.name, tool.namespace) in (self._planning.turn.choice.only or ())

    def _add_declared_tool(self, tool: Tool) -> None:
        earlier = self._functions.get(tool_key(tool.namespace, tool.name, tool.kind))
        if earlier and (earlier.source.kind, earlier.source.schema) != (tool.kind, tool.schema):
            raise invalid(tool.path, f"Another tool, {earlier.source.path}, has the same name. Rename one.")
        self.add(tool)

    def _add_hosted_tool(self, tool: HostedTool) -> None:
        earlier = self._hosted.get(tool.name)
        if earlier is None or earlier.past:
            self._hosted[tool.name] = tool
        elif not tool.past and tool.name in _HOSTED and tool.options != earlier.options:
            # Only one can be sent, and the other may hold a restriction.
            raise invalid(tool.path, f"{earlier.path} is the same tool with other options. Keep one of them.")
        else:
            self._planning.omitted.add(tool.path)

    def _find_chosen_tool(self, name: ToolName) -> Function | HostedTool:
        found: Function | HostedTool | None
        if name.hosted:
            found = self._hosted.get(name.name) or self._functions.get(tool_key(None, name.name, ToolCallKind.SEARCH))
        elif not (found := self._functions.get(tool_key(name.namespace, name.name))):
            # The public choice has no place for a namespace, so a bare name may mean a tool inside one.
            found = None if name.namespace else self._functions_by_bare_name.get(name.name)
        if found is None:
            raise invalid(
                self._planning.turn.path_of("choice"), "The tool choice must name exactly one of the offered tools."
            )
        return found

    @functools.cached_property
    def _functions_by_bare_name(self) -> dict[str, Function | None]:
        """None for a name that several tools have."""
        found: dict[str, Function | None] = {}
        for function in self._functions.values():
            found[function.source.name] = None if function.source.name in found else function
        return found

    def _admit_hosted_tool(self, tool: HostedTool, beside_functions: bool, *, required: bool, allowed: bool) -> bool:
        """False for a tool that is withheld. `allowed` means that the tool choice lets the model call it."""
        planning = self._planning
        if tool.name == "tool_search" and not required:
            planning.apply_rule_and_omit_from_echo(
                rules.DEFERRED_TOOL, tool.path
            )  # All tools are sent, so there is nothing to search for.
            return False
        # The answer cannot depend on a tool that may not be called, and a history is never refused.
        optional = tool.past or not allowed
        if reason := self._why_unavailable(tool, beside_functions):
            if required:
                raise unsupported(planning.turn.path_of("choice"), reason)
            # Codex offers web search on every turn, whether or not the user wants it.
            if not (optional or tool.name == "web_search"):
                raise unsupported(tool.path, reason)
        elif refusal := self._unmet_restriction_error(tool):
            if required or not optional:
                raise refusal
        else:
            for name, value in options_not_sent(tool, self._hosted_rules).items():
                planning.apply_rule_and_omit_from_echo(rules.TOOL_OPTION, f"{tool.path}.{name}")
                if name == "user_location":
                    self.notes.append(user_location_prompt(value))
            return True
        planning.apply_rule_and_omit_from_echo(rules.HOSTED_TOOL, tool.path)
        self.notes.append(_NO_SEARCH if tool.name == "web_search" else _NO_TOOL.format(tool.name))
        return False

    def _why_unavailable(self, tool: HostedTool, beside_functions: bool) -> str | None:
        planning, feature = self._planning, _HOSTED.get(tool.name)
        if feature is None:
            return f"No route runs the {tool.name} tool. Remove it, or offer a function that the client runs."
        if not planning.selection.can(feature):
            return planning.unsupported_message(feature)
        if tool.name not in self._hosted_rules.options:
            return f"This provider's API has no {tool.name} tool, although the profile lists it. Remove the tool."
        if beside_functions and not planning.selection.can(Feature.HOSTED_WITH_FUNCTIONS):
            return planning.unsupported_message(Feature.HOSTED_WITH_FUNCTIONS)
        if options_not_sent(tool, self._hosted_rules).get("external_web_access") is False:
            return "This route has only live search. Set external_web_access to true, or choose another model."
        return None

    def _unmet_restriction_error(self, tool: HostedTool) -> GatewayError | None:
        if option := first_non_ignorable_option(options_not_sent(tool, self._hosted_rules)):
            return unsupported_option_error(f"{tool.path}.{option}")
        if self._planning.options.max_tool_calls and tool.name not in self._hosted_rules.capped:
            return unsupported_max_tool_calls_error(self._planning.turn)
        return None


def report_unenforced_constraints(functions: list[Function], planning: PlanningState, *, strict: bool = True) -> None:
    """Reports the grammars of freeform tools that are sent as functions, and `strict` unless the encoder handles it."""
    for function in functions:
        if function.source.grammar:
            planning.apply_rule(rules.GRAMMAR, f"{function.source.path}.format")
        if strict and function.source.strict:
            planning.apply_rule(rules.STRICT, f"{function.source.path}.strict")


def _tool_to_function(name: str, tool: Tool, found: int) -> Function:
    if tool.kind is ToolCallKind.FREEFORM:
        description, schema = freeform.function_description_for(tool), freeform.SCHEMA
    else:
        description, schema = tool.description, tool.schema or _NO_ARGUMENTS
    return Function(name, description, schema, tool, found)


def _with_namespace_descriptions(functions: list[Function]) -> Iterator[Function]:
    first_tools: dict[str, str] = {}
    for function in functions:
        if about := function.source.namespace_description:
            if (
                len(about) > MAX_REPEATED
                and (first_tool := first_tools.setdefault(about, function.name)) != function.name
            ):
                about = f"see the description of {first_tool}."
            description = f"{function.description}\n\nAbout the {function.source.namespace} tools: {about}".lstrip()
            function = replace(function, description=description)
        yield function
