"""`ResumingReader`: for a provider that may pause an answer, and continue it in another request."""

from typing import Any

from msgspec.structs import replace

from gateway.core.delta import FinishReason, Usage
from gateway.core.plan import UpstreamRequest
from gateway.core.selection import Selection
from gateway.providers.normalize.prompt_fallbacks import CodeFenceStripper, PromptedJsonRequest
from gateway.providers.reader import Reader

MAX_CONTINUATIONS = 8


class ResumingReader(Reader):
    def __init__(self, selection: Selection, upstream_request: UpstreamRequest) -> None:
        super().__init__(selection)
        self.upstream_request = upstream_request
        is_prompted = isinstance(upstream_request, PromptedJsonRequest)
        self.fence_stripper = CodeFenceStripper(self.applied_rules) if is_prompted else None
        self._continuation: UpstreamRequest | None = None
        self._continuation_count = 0
        self._earlier_usage: Usage | None = None

    def begin(self, content_type: str) -> None:
        super().begin(content_type)
        self._continuation, self._earlier_usage = None, self.usage

    def continuation(self) -> UpstreamRequest | None:
        return self._continuation

    def set_usage_of_current_request(self, usage: Usage) -> None:
        """Sets the usage of the current request. The usage of the earlier requests is added to it."""
        self.usage = self._earlier_usage + usage if self._earlier_usage else usage

    def resume(self, changes: dict[str, Any]) -> None:
        """Repeats the request with these fields changed. After too many repeats, the answer ends as incomplete."""
        self._continuation_count += 1
        if self._continuation_count > MAX_CONTINUATIONS:
            self.outcome = FinishReason.LENGTH
        else:
            self._continuation = replace(self.upstream_request, body=self.upstream_request.body | changes)
