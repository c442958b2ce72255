"""`ResumingReader`: for a provider that may stop in mid-answer, and go on when it is asked again."""

from typing import Any

from msgspec.structs import astuple, replace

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
        self._sequels = 0
        self._earlier: Usage | None = None

    def begin(self, content_type: str) -> None:
        super().begin(content_type)
        self._continuation, self._earlier = None, self.usage

    def continuation(self) -> UpstreamRequest | None:
        return self._continuation

    def count(self, usage: Usage) -> None:
        """The latest figures of this request. Those of the requests before it are added."""
        if self._earlier:
            pairs = zip(astuple(self._earlier), astuple(usage), strict=True)
            sums: list[Any] = [now if before is None else before + (now or 0) for before, now in pairs]
            usage = Usage(*sums)
        self.usage = usage

    def resume(self, changes: dict[str, Any]) -> None:
        """Asks again with these fields changed. An answer that has been resumed too often ends as one cut short."""
        self._sequels += 1
        if self._sequels > MAX_CONTINUATIONS:
            self.outcome = FinishReason.LENGTH
        else:
            self._continuation = replace(self.upstream_request, body=self.upstream_request.body | changes)
