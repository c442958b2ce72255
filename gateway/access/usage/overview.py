"""What the status page shows of the database: sums, the latest requests and the keys. It holds no content."""

import time
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from gateway.access.usage.rows import row_as_dict
from gateway.store.access_rows import UsageFilter

if TYPE_CHECKING:
    from sqlalchemy import Connection

_DAY = 86_400
# The seconds of a period, and of one step of its charts. "today" starts at midnight in UTC, as budgets do.
SPANS = {
    "hour": (3600, 60),
    "today": (None, 1800),
    "day": (_DAY, 1800),
    "week": (7 * _DAY, 4 * 3600),
    "month": (30 * _DAY, _DAY),
}
MAX_ROWS = 1600


def overview(connection: "Connection", span: str, request_filter: UsageFilter, rows: int) -> dict[str, Any]:
    """`request_filter` and `rows` apply only to the list of requests. A search by id ignores the period."""
    from gateway.store import keys, usage

    now = time.time()
    seconds, step = SPANS[span]
    since = now - seconds if seconds else now // _DAY * _DAY
    period, first_step = UsageFilter(since=since), int(since // step)
    recent = usage.latest(connection, replace(request_filter, since=None if request_filter.id else since), rows + 1)
    return {
        "start": first_step * step,  # Of the charts. Their first step has only the requests within the period.
        "step": step,
        "steps": int(now // step) - first_step + 1,
        "series": usage.totals(connection, period, ["time"], step),
        "by_key": usage.totals(connection, period, ["key"]),
        "by_alias": usage.totals(connection, period, ["alias"]),
        "by_member": usage.totals(connection, replace(period, pooled=True), ["alias", "member"]),
        "recent": [row_as_dict(replace(row, tool_content=None)) for row in recent[:rows]],
        "has_more": len(recent) > rows,
        "keys": [
            {
                "name": key.name,
                "state": key.state(now),
                "expires_at": key.expires_at,
                "terms": asdict(key.terms),
                "spent": key.spent_in_current_period(now),
            }
            for key in keys.list_all(connection)
        ],
    }
