"""Meets a provider's limits on attachments per request by dropping the oldest. New attachments must all fit."""

from gateway.core import rules
from gateway.core.errors import unsupported
from gateway.core.settings import MEGABYTE
from gateway.providers.normalize.conversation import Attachment, ModelTurn, UserTurn
from gateway.providers.normalize.media import MediaRules, omitted_attachment_note
from gateway.providers.planning_state import PlanningState


def keep_newest_attachments_that_fit(
    turns: list[UserTurn | ModelTurn], accepted: MediaRules, planning: PlanningState
) -> list[Attachment]:
    kept = []
    images = total_bytes = 0
    for turn in reversed(turns):
        for parts in reversed([call.result for call in turn.calls] if isinstance(turn, ModelTurn) else [turn.parts]):
            for index in reversed(range(len(parts))):
                if isinstance(attachment := parts[index], Attachment):
                    is_image = attachment.kind == "image"
                    images += is_image
                    total_bytes += len(attachment.data or b"")
                    if total_bytes > accepted.max_total or (is_image and images > accepted.max_images):
                        if planning.new_input.refuses_if_unsupported(attachment.source):
                            raise unsupported(attachment.source.path, _over_limit_message(accepted))
                        planning.apply_rule(rules.OLD_MEDIA_DROPPED)
                        parts[index] = omitted_attachment_note(attachment.source, "It made room for newer ones.")
                    else:
                        kept.append(attachment)
    return kept


def _over_limit_message(accepted: MediaRules) -> str:
    return (
        f"The new attachments do not fit in one request. This route accepts {accepted.max_images} images, "
        f"and {accepted.max_total / MEGABYTE:.0f} MB of files in total. Send them over several turns."
    )
