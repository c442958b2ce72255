"""The Responses API: `wire` defines requests, `decode` reads them, `writer` writes events, `order` checks them."""
