"""The types of `tools` and `tool_choice`."""

from typing import TYPE_CHECKING, Any, Literal, Union

from msgspec import defstruct, field

from gateway.protocols.field_limits import DeclaredName
from gateway.protocols.strict import StrictStruct

Name = DeclaredName
Data = dict[str, Any]


class Typed(StrictStruct, kw_only=True, tag_field="type"):
    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


def tagged_union(base: type[Typed], fields_by_tag: dict[str, str]) -> Any:
    """A union of structs, one for each tag. Only the names of their fields are checked, not the values."""
    return Union[  # noqa: UP007
        tuple(
            defstruct(tag, [(name, Any, None) for name in fields.split()], bases=(base,), tag=tag, kw_only=True)
            for tag, fields in fields_by_tag.items()
        )
    ]


class _ClientTool(Typed, kw_only=True):
    name: Name
    description: str | None = None
    defer_loading: bool | None = None
    allowed_callers: list[Literal["direct", "programmatic"]] | None = None
    is_async: bool | None = field(default=None, name="async")


class FunctionTool(_ClientTool, kw_only=True, tag="function"):
    parameters: Data | None = None
    strict: bool | None = None
    output_schema: Data | None = None


class PlainText(Typed, tag="text"):
    pass


class GrammarFormat(Typed, kw_only=True, tag="grammar"):
    syntax: Literal["lark", "regex"]
    definition: str


class CustomTool(_ClientTool, kw_only=True, tag="custom"):
    format: PlainText | GrammarFormat | None = None


class NamespaceTool(Typed, kw_only=True, tag="namespace"):
    name: Name
    description: str | None = None
    tools: list[FunctionTool | CustomTool]


class ToolSearch(Typed, kw_only=True, tag="tool_search"):
    execution: Literal["server", "client"] | None = None
    description: str | None = None
    parameters: Data | None = None


class Hosted(Typed, kw_only=True):
    pass


class SearchFilters(StrictStruct, kw_only=True):
    allowed_domains: list[str] | None = None


class UserLocation(StrictStruct, kw_only=True):
    type: Literal["approximate"] | None = None
    city: str | None = None
    country: str | None = None
    region: str | None = None
    timezone: str | None = None


class ImageSettings(StrictStruct, kw_only=True):
    caption: bool | None = None
    max_results: int | None = None


class WebSearch(Hosted, kw_only=True):
    external_web_access: bool | None = None
    filters: SearchFilters | None = None
    image_settings: ImageSettings | None = None
    search_content_types: list[Literal["text", "image"]] | None = None
    search_context_size: Literal["low", "medium", "high"] | None = None
    user_location: UserLocation | None = None


WEB_SEARCH_TYPES = ("web_search", "web_search_2025_08_26", "web_search_preview", "web_search_preview_2025_03_11")

# The names that gpt2giga's users send for the same tools.
TYPE_ALIASES = {
    "image_generate": "image_generation",
    "code_execution": "code_interpreter",
    "google_search": "web_search",
    "web_fetch": "url_content_extraction",
    "url_context": "url_content_extraction",
}

_HOSTED = {
    "code_interpreter": "container allowed_callers",
    "image_generation": "action background complexity frame_count frame_duration_ms input_fidelity input_image_mask "
    "model moderation output_compression output_format partial_images quality size svg",
    **dict.fromkeys(("url_content_extraction", "model_3d_generate", *TYPE_ALIASES), ""),
    "file_search": "vector_store_ids filters max_num_results ranking_options",
    "mcp": "server_label server_description server_url authorization headers connector_id tunnel_id "
    "allowed_callers allowed_tools require_approval defer_loading",
    "computer": "",
    "computer_use_preview": "display_height display_width environment",
    "shell": "allowed_callers environment",
    "local_shell": "",
    "apply_patch": "allowed_callers",
    "programmatic_tool_calling": "",
    "clock": "",
    "video_read": "execution",
}

if TYPE_CHECKING:
    AnyHosted = Hosted
else:
    AnyHosted = tagged_union(WebSearch, dict.fromkeys(WEB_SEARCH_TYPES, "")) | tagged_union(Hosted, _HOSTED)

AnyTool = FunctionTool | CustomTool | NamespaceTool | ToolSearch | AnyHosted


class ToolRef(StrictStruct, kw_only=True):
    """One tool by its type and name or, with the type `allowed_tools`, several."""

    type: str
    name: str | None = None
    namespace: str | None = None
    server_label: str | None = None


class ChoiceObject(ToolRef, kw_only=True):
    mode: Literal["auto", "none", "required"] | None = None
    tools: list[ToolRef] | None = None


CHOICE_TYPES = frozenset({"function", "custom", "tool_search", "computer_use", *WEB_SEARCH_TYPES, *_HOSTED})
