"""The rules that only a request to the Gemini API can call for."""

from tests.contract.rule_cases import Case, lacks
from tests.harness.gemini import user
from tests.harness.sites import ALIAS


def on_gemini(body, upstream):
    return Case({"contents": [user("Hi")], **body}, upstream, path=f"/models/{ALIAS}:generateContent")


CASES = {
    "safety_settings.ignored": on_gemini(
        {"safetySettings": [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_NONE"}]}, lacks("HARM")
    ),
    "tool.result_schema_ignored": on_gemini(
        {"tools": [{"functionDeclarations": [{"name": "clock", "response": {"description": "x9"}}]}]}, lacks("x9")
    ),
    "embedding.task_ignored": Case(
        {"content": user("Hi"), "taskType": "RETRIEVAL_QUERY"},
        lacks("RETRIEVAL"),
        site={"model": "Embeddings"},
        path=f"/models/{ALIAS}:embedContent",
    ),
}
