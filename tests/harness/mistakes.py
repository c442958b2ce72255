"""What models that were not trained for an agent get wrong."""

from tests.simulators import Fault

# A call to the tool NAME, as each family of models writes it when the server does not parse it.
CALLS_AS_TEXT = {
    "hermes": '<tool_call>\n{"name": "NAME", "arguments": {"city": "Omsk"}}\n</tool_call>',
    "qwen": "<tool_call>\n<function=NAME>\n<parameter=city>\nOmsk\n</parameter>\n</function>\n</tool_call>",
    "glm": "<tool_call>NAME\n<arg_key>city</arg_key>\n<arg_value>Omsk</arg_value>\n</tool_call>",
    "dsml": (
        '<|DSML|tool_calls>\n<|DSML|invoke name="NAME">\n<|DSML|parameter name="city" string="true">Omsk'
        "</|DSML|parameter>\n</|DSML|invoke>\n</|DSML|tool_calls>"
    ).replace("|", "\uff5c"),
    "harmony": '<|channel|>commentary to=functions.NAME <|constrain|>json<|message|>{"city":"Omsk"}<|call|>',
}
OLLAMA_PARSE_ERROR = Fault.status(500, "error parsing tool call: raw='{\"city\": private', err=invalid character 'p'")


def call_as_text(name="weather", markup="hermes"):
    return CALLS_AS_TEXT[markup].replace("NAME", name)
