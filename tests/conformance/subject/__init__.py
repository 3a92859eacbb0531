"""The server that stands behind the host while the suite tests the host's endpoint."""
