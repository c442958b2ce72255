"""The Responses API: `wire` says what a request may hold, `decode` reads it, `writer` answers, `order` keeps order."""
