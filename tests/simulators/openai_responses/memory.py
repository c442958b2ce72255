"""What the server knows of its earlier replies: stored responses, ciphertexts, and what followed each thought."""

from itertools import pairwise

from ..exchange import require
from ..wire import new_id


class Memory:
    def __init__(self):
        self.responses = {}  # by id: the response, and its input
        self._items, self._owners, self._followers = {}, {}, {}

    def encrypt(self, item_id):
        ciphertext = new_id("gAAAAAB", 120)
        self._owners[ciphertext] = item_id
        return ciphertext

    def keep(self, response, history):
        self._followers |= {item["id"]: following for item, following in pairwise(response["output"])}
        if response["store"]:
            self.responses[response["id"]] = response, history
            self._items |= {item["id"]: item for item in response["output"]}

    def history(self, body, items):
        """All that the model is to read: the previous response's items, then these with their references resolved."""
        earlier = []
        if id := body.get("previous_response_id"):
            message = f"Previous response with id '{id}' not found."
            require(id in self.responses, message, param="previous_response_id", code="previous_response_not_found")
            response, history = self.responses[id]
            earlier = history + response["output"]
        items = [self._resolve(item, stored=body.get("store") is not False) for item in items]
        for item, following in pairwise([*items, None]):
            if item["type"] == "reasoning":
                self._check_follower(item, following)
        return earlier + items

    def _resolve(self, item, stored):
        kind, id, ciphertext = item["type"], item.get("id"), item.get("encrypted_content")
        if kind in ("reasoning", "compaction") and ciphertext is not None:
            ours = ciphertext in self._owners and id in (None, self._owners[ciphertext])
            message = f"The encrypted content {ciphertext[:4]}...{ciphertext[-4:]} could not be verified."
            require(ours, message, code="invalid_encrypted_content")
        elif kind in ("reasoning", "item_reference"):
            hint = "" if stored else " Items are not persisted when `store` is set to false."
            require(stored and id in self._items, f"Item with id '{id}' not found.{hint}", 404, param="input")
            return self._items[id]
        return item

    def _check_follower(self, item, following):
        id = item.get("id") or self._owners[item["encrypted_content"]]
        expected = self._followers.get(id)
        together = (
            expected
            and following
            and (following["type"], following.get("role")) == (expected["type"], expected.get("role"))
            and following.get("id") in (None, expected["id"])
        )
        require(together, f"Item '{id}' of type 'reasoning' was provided without its required following item.")
