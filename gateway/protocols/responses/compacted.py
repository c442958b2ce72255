"""The reply of `POST /responses/compact`."""

from gateway.core.ids import new_id
from gateway.protocols.base import Json
from gateway.protocols.responses.writer import ResponseWriter


class CompactionWriter(ResponseWriter):
    """`kept_items` are the items that the summary does not replace."""

    def __init__(self, kept_items: list[Json]) -> None:
        super().__init__({})
        self._kept_items = kept_items

    def collect(self) -> Json:
        response = super().collect()
        return {
            "id": new_id("cmp"),  # Not a response id, because it cannot be retrieved or continued.
            "object": "response.compaction",
            "created_at": response["completed_at"],
            "output": self._kept_items + response["output"],
            "usage": response["usage"],
        }
