"""The one call path: resolve, permit, send, count, record."""
