"""The ways in which a scripted reply can go wrong."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    """Made by the class methods below.

    `after` is how many frames go out first: by default all the content and none of the ending, and counted from the end
    of the whole stream if negative. On a reply that is not streamed, `cut`, `stall`, `no_terminal` and `malformed`
    strike halfway through the body, `error` is a 500, and the two faults that follow the terminal marker do nothing.
    """

    kind: str
    code: int | None = None
    message: str | None = None
    retry_after: float | None = None
    location: str | None = None
    after: int | None = None
    edit: Callable | None = None
    content_type: str | None = None

    # In place of the reply.

    @classmethod
    def status(cls, code, message=None, *, retry_after=None):
        """The provider's own error for what this status means, even where it picks another status.

        503 and 529 both mean overload, Gemini says 401 as a 400, and OpenAI says 402 as a 429.
        """
        return cls("status", code, message, retry_after)

    @classmethod
    def overflow(cls):
        """The provider's error for a prompt that exceeds the context window."""
        return cls("overflow")

    @classmethod
    def not_json(cls, code=502):
        """An HTML page from the proxy in front of the provider."""
        return cls("not_json", code)

    @classmethod
    def redirect(cls, location="/elsewhere", code=307):
        """By default it leads back to the simulator, so a client that follows it shows up in `refusals`."""
        return cls("redirect", code, location=location)

    # Under a 200.

    @classmethod
    def cut(cls, after=None):
        """The connection drops."""
        return cls("cut", after=after)

    @classmethod
    def no_terminal(cls, after=None):
        """The body ends cleanly, with neither a finish reason nor a terminal marker."""
        return cls("no_terminal", after=after)

    @classmethod
    def stall(cls, after=None):
        """Silence until the client leaves."""
        return cls("stall", after=after)

    @classmethod
    def malformed(cls, after=None):
        """A frame that is not JSON, and then the rest of the stream."""
        return cls("malformed", after=after)

    @classmethod
    def error(cls, after=None):
        """The provider's own way of failing in mid-stream."""
        return cls("error", after=after)

    @classmethod
    def second_terminal(cls):
        """The ending comes twice."""
        return cls("second_terminal")

    @classmethod
    def after_terminal(cls):
        """A text frame saying "stray" follows the terminal marker."""
        return cls("after_terminal")

    @classmethod
    def edited(cls, edit=list, content_type=None):
        """`edit` takes the stream's frames, and returns those to send. It may be an endless iterator."""
        return cls("edited", edit=edit, content_type=content_type)

    @classmethod
    def cut_call(cls):
        """The output cap falls inside the last call's arguments. A wire that only carries whole calls loses it."""
        return cls("cut_call")
