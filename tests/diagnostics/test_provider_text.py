"""What is removed from a provider's error before it is kept, and what is not."""

import html
import json
import random
from urllib.parse import quote

import pytest

from gateway.core.secrets import register_secret
from gateway.diagnostics.provider_text import MAX_TEXT, provider_text
from gateway.diagnostics.quotes import QuoteRemover

pytestmark = pytest.mark.clause("X5", "X6")

QUOTINGS = {
    "plain": str,
    "repr": repr,
    "ascii": ascii,
    "bytes": lambda text: repr(text.encode()),
    "json twice": lambda text: json.dumps(json.dumps(text)),
    "html": html.escape,
    "url": quote,
    "upper": str.upper,
    "middle cut": lambda text: f"{text[:13]}...{text[-13:]}",
}


def kept(message, *prompts, **body):
    remover = QuoteRemover([{"messages": [{"role": "user", "content": prompt} for prompt in prompts], **body}])
    return provider_text(json.dumps({"message": message}).encode(), remover)[len('{"message": "') : -2]


@pytest.mark.parametrize("quoting", QUOTINGS)
def test_no_word_of_a_quote_is_kept_however_it_is_written(quoting):
    rng = random.Random(quoting)
    for _ in range(100):
        alphabet = rng.choice(["qzjkwv", "жщюяфц", "qzj789", "漢字仮名"])
        words = ["".join(rng.choices(alphabet, k=rng.randint(5, 12))) for _ in range(8)]
        prompt = "".join(word + rng.choice([" ", "\n", '"', "\t", "\\", ", ", "/", "<"]) for word in words)
        start = rng.randrange(len(prompt) // 2)

        text = kept(f"Invalid content: {QUOTINGS[quoting](prompt[start:])} is too long", prompt).lower()

        assert text.startswith("invalid content: ") and text.endswith(" is too long")
        assert not [word for word in words for at in range(len(word) - 3) if word[at : at + 4] in text], text


@pytest.mark.parametrize(
    ("prompt", "message", "expected"),
    [
        ("My PIN is 4821", "Bad value 4821 at messages[12]", "Bad value […] at messages[12]"),
        ("is it valid", "Bad text 'is it valid'", "Bad text '[…]'"),
        ("Now you must not use this key again, Bob", "Bad: you must not use this key", "Bad: […]"),
        ("The name of a function must be short. It is invalid.", *["tools[0].function.name is invalid"] * 2),
        ("Call read_ledger with a currency", *["read_ledger: property currency has no type"] * 2),
    ],
)
def test_ordinary_words_and_the_names_of_tools_stay(prompt, message, expected):
    tools = [{"name": "read_ledger", "parameters": {"properties": {"currency": {}}}}]

    assert kept(message, prompt, tools=tools) == expected


def test_the_keys_and_numbers_of_arguments_are_content():
    call = {"function_call": {"name": "pay", "arguments": {"ivanov": 98765, "type": "bribe"}}}

    assert (
        kept("Invalid ivanov, invalid 98765, invalid bribe", history=[call]) == "Invalid […], invalid […], invalid […]"
    )


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "Oops", "failed_generation": "the reply"}},
        {"type": "response.failed", "response": {"error": {"message": "Oops"}, "instructions": "the reply"}},
        {"error": {"message": "Oops. Failed to parse input at pos 7: the reply"}},
        {"error": "Oops: error parsing tool call: raw='the reply', err=invalid character"},
    ],
)
def test_the_models_reply_is_not_kept(body):
    text = provider_text(json.dumps(body).encode())

    assert "Oops" in text and "the reply" not in text


def test_credentials_are_removed_before_the_text_is_cut():
    register_secret(secret := "c2VjcmV0/+key==")
    echoes = [
        secret,
        quote(secret, safe=""),
        secret.replace("/", "\\/"),
        "sk-proj-ab12********cd34",
        "Bearer abcd1234e",
    ]

    assert provider_text(" ".join(echoes).encode()) == "*** *** *** *** Bearer ***"
    text = provider_text(b"x" * (MAX_TEXT - 8) + secret.encode() + b"y" * 9000)
    assert "c2Vj" not in text and len(text) == MAX_TEXT + len("[…]")


def test_with_a_huge_request_only_ordinary_words_are_kept():
    assert kept("Invalid text: zebra", "lorem ipsum " * 400_000) == "Invalid text: […]"
