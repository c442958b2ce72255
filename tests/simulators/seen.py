"""What a request asked for, in no provider's terms."""

from dataclasses import dataclass, field

from .wire import count_tokens, dumps


@dataclass
class Media:
    mime: str | None
    data: bytes | None = None
    url: str | None = None  # or a file id, where the bytes did not come along


@dataclass
class Result:
    text: str
    id: str | None = None
    name: str | None = None
    media: list[Media] = field(default_factory=list)


@dataclass
class Message:
    role: str  # "user", "assistant", "tool" for one that holds results, or "system" in mid-conversation
    text: str = ""
    calls: list = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    media: list[Media] = field(default_factory=list)
    reasoning: str = ""


@dataclass
class Function:
    name: str
    description: str | None = None
    schema: dict | None = None


@dataclass
class Seen:
    """What the model would get. Whatever the real server ignores without a word is missing here too."""

    model: str
    system: str = ""
    messages: list[Message] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    hosted: list[str] = field(default_factory=list)  # "search", "fetch", "code", "image", or the provider's word
    tool_choice: str = "auto"  # or "none", "required", "forced"
    forced: str | None = None  # a function's name, or an entry of `hosted`
    schema: dict | None = None  # of the output
    stream: bool = False
    max_tokens: int | None = None
    effort: str | None = None
    thinking_budget: int | None = None

    @property
    def names(self):
        return [function.name for function in self.functions]

    @property
    def calls(self):
        return [call for message in self.messages for call in message.calls]

    @property
    def results(self):
        return [result for message in self.messages for result in message.results]

    @property
    def media(self):
        return [item for message in self.messages for holder in (*message.results, message) for item in holder.media]

    @property
    def text(self):
        """The system text, and the text of every message and result."""
        texts = (holder.text for message in self.messages for holder in (*message.results, message))
        return "\n".join(filter(None, [self.system, *texts]))

    @property
    def tokens(self):
        functions = [dumps(vars(function)) for function in self.functions]
        return max(1, count_tokens("".join([self.text, *functions, *(call.json for call in self.calls)])))

    def offered_name(self, name):
        """A client may rename a function, as in flattening a namespace, so the end of a name is enough to match."""
        return min((offered for offered in self.names if offered.endswith(name)), key=len, default=name)
