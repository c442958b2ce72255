"""`NewInput`: everything that the client has sent after the model's last message.

New input reaches the model in full, or the request is refused. Older input is repaired, because the client sends it
again on every turn, and a refusal would end the conversation.
"""

from gateway.core.turn import CompactionSummary, Media, Text, ToolResult, Turn


class NewInput:
    def __init__(self, turn: Turn) -> None:
        # A request for a summary has no new input: it only reads the history, and must work on any history.
        self.is_first_turn = not turn.compact
        self._in_messages: set[str] = set()  # The paths of the attachments in messages.
        self._in_tool_results: set[str] = set()  # The paths of the attachments in tool results.
        messages = [] if turn.compact else turn.messages
        # A last message with only the assistant's text is a prefill: the start of an answer that is still to come.
        if messages and messages[-1].role == "assistant" and all(isinstance(part, Text) for part in messages[-1].parts):
            messages, self.is_first_turn = messages[:-1], False
        for message in reversed(messages):
            for part in message.parts:
                if isinstance(part, Media):
                    self._in_messages.add(part.path)
                elif isinstance(part, ToolResult):
                    self._in_tool_results.update(each.path for each in part.content if isinstance(each, Media))
            # The model wrote the summary, so messages that come before it are not new input.
            if message.role == "assistant" or any(isinstance(part, CompactionSummary) for part in message.parts):
                self.is_first_turn = False
                break

    def refuses_if_unsupported(self, media: Media) -> bool:
        """Whether the request is refused if the route cannot take this attachment.

        Never for an attachment in a tool result. An agent cannot change what its tool returned, so the model is told
        that it cannot see the attachment, as with any other tool failure.
        """
        return media.path in self._in_messages

    def refuses_if_unreadable(self, media: Media) -> bool:
        """Whether the request is refused if this attachment cannot be read.

        A wrong file id or URL is the client's mistake, in a tool result too.
        """
        return self.refuses_if_unsupported(media) or (media.path in self._in_tool_results and not media.is_inline)
