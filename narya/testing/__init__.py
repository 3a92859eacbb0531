"""Sample MCP servers that act out faults, for tests and demos. See docs/sample-servers.md."""

from narya.testing.launch import HttpSampleServer, http_sample_server, sample_server
from narya.testing.sample.options import Fault, SampleOptions

__all__ = ["Fault", "HttpSampleServer", "SampleOptions", "http_sample_server", "sample_server"]
