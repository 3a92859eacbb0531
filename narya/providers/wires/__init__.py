"""The four wires. Each has a writer of requests and a reader of replies, and neither does any I/O."""
