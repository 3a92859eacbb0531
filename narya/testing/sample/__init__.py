"""The sample server's process. It imports only the standard library and, relatively, itself."""
