"""The parts of a message or of a tool's output, and the format of an answer."""

from typing import Any, Literal

from gateway.protocols.responses.wire.tools import Data, PlainText, Typed
from gateway.protocols.strict import StrictStruct


class CacheBreakpoint(StrictStruct, kw_only=True):
    mode: str | None = None
    ttl: str | None = None


class Input(Typed, kw_only=True):
    prompt_cache_breakpoint: CacheBreakpoint | None = None


class InputText(Input, kw_only=True, tag="input_text"):
    text: str


class InputImage(Input, kw_only=True, tag="input_image"):
    image_url: str | None = None
    file_id: str | None = None
    detail: Literal["auto", "low", "high", "original"] | None = None


class InputFile(Input, kw_only=True, tag="input_file"):
    file_data: str | None = None
    file_url: str | None = None
    file_id: str | None = None
    filename: str | None = None
    detail: Literal["auto", "low", "high"] | None = None


class AudioFormat(StrictStruct, kw_only=True):
    type: str
    sample_rate: int | None = None


class InputAudio(Input, kw_only=True, tag="input_audio"):
    audio_url: str | None = None
    file_id: str | None = None
    format: AudioFormat | None = None


class InputVideo(Input, kw_only=True, tag="input_video"):
    video_url: str | None = None


class VideoReference(Input, kw_only=True, tag="input_video_reference"):
    execution: str | None = None
    video_id: str | None = None
    file_id: str | None = None


class Annotation(StrictStruct, kw_only=True):
    type: Literal["url_citation", "file_citation", "container_file_citation", "file_path"]
    url: str | None = None
    title: str | None = None
    start_index: int | None = None
    end_index: int | None = None
    index: int | None = None
    file_id: str | None = None
    filename: str | None = None
    container_id: str | None = None


class OutputText(Typed, kw_only=True, tag="output_text"):
    text: str
    annotations: list[Annotation] | None = None
    logprobs: list[Data] | None = None
    parsed: Any = None  # The SDK's parsed copy of `text`, which `model_dump()` includes.


class Refusal(Typed, kw_only=True, tag="refusal"):
    refusal: str


class AgentText(Typed, kw_only=True, tag="encrypted_content"):
    """A message from one Codex agent to another. Despite the field's name, it is plain text."""

    encrypted_content: str


Part = InputText | InputImage | InputFile | InputAudio | InputVideo | VideoReference | OutputText | Refusal | AgentText


class JsonObjectFormat(Typed, tag="json_object"):
    pass


class JsonSchemaFormat(Typed, kw_only=True, tag="json_schema"):
    schema: Data
    name: str | None = None
    description: str | None = None
    strict: bool | None = None


class TextOptions(StrictStruct, kw_only=True):
    format: PlainText | JsonObjectFormat | JsonSchemaFormat | None = None
    verbosity: Literal["low", "medium", "high"] | None = None


class Deadline(StrictStruct, kw_only=True):
    deadline: str | None = None


class Experimental(StrictStruct, kw_only=True):
    persistent: Deadline | None = None


class ReasoningOptions(StrictStruct, kw_only=True):
    effort: str | int | None = None  # Codex lets its user write anything here.
    summary: Literal["auto", "concise", "detailed", "none"] | None = None
    generate_summary: Literal["auto", "concise", "detailed"] | None = None
    context: Literal["auto", "current_turn", "all_turns"] | None = None
    mode: str | None = None
    experimental: Experimental | None = None
