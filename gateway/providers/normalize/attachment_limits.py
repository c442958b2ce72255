"""A provider's limits on the attachments of one request, met by leaving the oldest out. New ones must all fit."""

from gateway.core import rules
from gateway.core.errors import unsupported
from gateway.core.settings import MEGABYTE
from gateway.providers.normalize.conversation import Attachment, ModelTurn, UserTurn
from gateway.providers.normalize.media import MediaRules, omitted_note
from gateway.providers.plan_builder import PlanBuilder


def drop_oldest_attachments(
    turns: list[UserTurn | ModelTurn], accepted: MediaRules, builder: PlanBuilder
) -> list[Attachment]:
    kept = []
    images = weight = 0
    for turn in reversed(turns):
        for parts in reversed([use.result for use in turn.calls] if isinstance(turn, ModelTurn) else [turn.parts]):
            for index in reversed(range(len(parts))):
                if isinstance(attachment := parts[index], Attachment):
                    is_image = attachment.kind == "image"
                    images += is_image
                    weight += len(attachment.data or b"")
                    if weight > accepted.max_total or (is_image and images > accepted.max_images):
                        if builder.new_input.must_deliver(attachment.source):
                            raise unsupported(attachment.source.path, _too_many(accepted))
                        builder.apply(rules.OLD_MEDIA_DROPPED)
                        parts[index] = omitted_note(attachment.source, "It made room for newer ones.")
                    else:
                        kept.append(attachment)
    return kept


def _too_many(accepted: MediaRules) -> str:
    return (
        f"The new attachments do not fit in one request. This route takes {accepted.max_images} images, "
        f"and {accepted.max_total / MEGABYTE:.0f} MB of files in all. Send them over several turns."
    )
