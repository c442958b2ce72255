"""Oddities: ways in which a reply may break its API's format while its meaning stays clear. See `Reader.tolerate`."""

from gateway.core.rules import ODDITY, Rule

EMPTY_FRAME = Rule(
    "reply.empty_frame_skipped", ODDITY, "The stream has a keep-alive frame, or a frame with no content after its end."
)
FINISH_SPELLING = Rule(
    "reply.finish_reason_translated", ODDITY, "The finish reason has another vendor's name or another letter case."
)
FINISH_MISSING = Rule(
    "reply.finish_reason_inferred", ODDITY, "The stream marks its end, but has no finish reason. It has no tool call."
)
CONTENT_TYPE = Rule("reply.content_type_ignored", ODDITY, "The reply's Content-Type does not match its body.")
BROKEN_CHARACTER = Rule(
    "reply.character_repaired",
    ODDITY,
    "A frame has half of a character. It is joined with its other half, or replaced with U+FFFD.",
)
IMPOSSIBLE_COUNT = Rule(
    "reply.token_count_ignored", ODDITY, "A token count is not a whole number of zero or more, so it counts as unknown."
)
REPEATED_ARGUMENTS = Rule(
    "reply.repeated_arguments_dropped",
    ODDITY,
    "The server sent a call's arguments twice, or sent an empty object next to them.",
)
