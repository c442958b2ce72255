"""One tool loop for every provider: only the alias changes.

pip install openai jsonschema
python examples/tool_loop.py GigaChat-2-Max
"""

import json
import os
import sys

import jsonschema
from openai import OpenAI

orders = {"A1": {"item": "kettle", "price": 40}}
refunds = []


def find_order(order):
    """Looks up an order."""
    return orders.get(order, {"error": "There is no such order."})


def refund(order, reason):
    """Pays an order back."""
    if order not in orders:
        return find_order(order)
    refunds.append({"order": order, "reason": reason})
    return {"refund": len(refunds), "amount": orders[order]["price"]}


def takes(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


# The allow-list: nothing else is run, whatever the model asks for.
TOOLS = {
    "find_order": (find_order, takes(order={"type": "string"})),
    "refund": (refund, takes(order={"type": "string"}, reason={"type": "string", "enum": ["damaged", "late"]})),
}
# A retried call has a new id, so a change is known by what it changes. A real service keeps this in its database.
CHANGES = {"refund": "order"}
done = {}


def execute(name, text):
    """A fault goes back to the model as the result, so that it can try again."""
    if name not in TOOLS:
        return {"error": "There is no such tool."}
    function, schema = TOOLS[name]
    try:
        arguments = json.loads(text)
        jsonschema.validate(arguments, schema)
    except json.JSONDecodeError:
        return {"error": "The arguments are not JSON."}
    except jsonschema.ValidationError as error:
        return {"error": error.message}
    if name not in CHANGES:
        return function(**arguments)
    key = (name, arguments[CHANGES[name]])
    if key not in done:
        done[key] = function(**arguments)
    return done[key]


def converse(client, alias, prompt, turns=8):
    tools = [
        {"type": "function", "function": {"name": name, "description": function.__doc__, "parameters": schema}}
        for name, (function, schema) in TOOLS.items()
    ]
    messages = [{"role": "user", "content": prompt}]
    for _ in range(turns):
        choice = client.chat.completions.create(model=alias, messages=messages, tools=tools).choices[0]
        if choice.finish_reason == "stop":
            return choice.message.content
        if choice.finish_reason != "tool_calls":
            sys.exit(f"The reply was cut short: {choice.finish_reason}.")
        messages.append(choice.message)  # As it came: its call ids carry the provider's state.
        for call in choice.message.tool_calls:
            result = json.dumps(execute(call.function.name, call.function.arguments))
            print(f"{call.function.name} {call.function.arguments} -> {result}")
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    sys.exit(f"The model gave no answer in {turns} turns.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Usage: python tool_loop.py ALIAS")
    url = os.environ.get("GATEWAY_URL", "http://127.0.0.1:8090/v1")
    with OpenAI(base_url=url, api_key=os.environ.get("GATEWAY_API_KEY", "none")) as client:
        print(converse(client, sys.argv[1], "Order A1 arrived damaged. Look it up and refund it."))
