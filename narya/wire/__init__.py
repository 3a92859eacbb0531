"""JSON-RPC as bytes: the codec, the line framing and the pipes that carry it."""
