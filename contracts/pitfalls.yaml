# Kinds of fault that other gateways have shipped. A test rules one out with @pytest.mark.pitfall; tests.json lists them.

1: A client's new bookkeeping field breaks every request.
2: Replayed items in their short form are refused.
3: A compressed body is taken for broken JSON.
4: An empty list of tools, or a choice without tools, reaches the provider.
5: An option vanishes without a word, or a made-up output limit cuts answers.
6: Parallel or unpaired calls are laid out in a way that the provider refuses.
7: A second or late system message is lost or refused.
8: Signed reasoning does not come back with its tool turn.
9: One provider's state or ids reach another.
10: Broken arguments or blank text in a history end the conversation.
11: A tool's picture goes up as base64 text.
12: A stored response is late, changes its id, or is open to strangers.
13: Namespaced tools vanish or come back flat.
14: A freeform tool comes back as a function call.
15: A default or unusual tool type fails the request.
16: Tool names are illegal or collide.
17: One schema keyword fails every request.
18: A plain-text result is refused.
19: Items are not opened and closed in order.
20: Fragments of calls are glued together or lose their names.
21: A turn with calls is reported as a plain stop.
22: A call that was cut off is run.
23: Usage is missing or leaves tokens out.
24: A long line or an odd character breaks the framing.
25: A silence makes the client or a proxy give up.
26: Half an answer passes for a whole one, or a whole one fails.
27: An overflow is not recognised, so the client never compacts.
28: A provider's status or delay is lost.
29: A filter or a malformed call passes for success.
30: A secret reaches a message or a log.
31: A hang-up leaves the provider running or a slot taken.
32: Token renewal or custom TLS fails now and then.
33: Codex gets no catalogue, or a wrong answer to its upgrade.
34: Prompt caching never hits.
