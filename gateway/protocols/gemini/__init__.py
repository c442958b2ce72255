"""Google's Gemini API, as Gemini CLI and the google-genai SDKs speak it."""
