"""The one call path: resolve, send, count."""
