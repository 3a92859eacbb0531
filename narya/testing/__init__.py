"""Sample MCP servers and a sample model that act out faults, for tests and demos.

See docs/sample-servers.md and docs/sample-model.md.
"""

from narya.testing.launch import HttpSampleServer, http_sample_server, sample_server
from narya.testing.model.script import Call, ModelImage, ModelMessage, ModelRequest, ModelUsage, Reply
from narya.testing.model.server import SampleModel, sample_model
from narya.testing.sample.options import Fault, SampleOptions

__all__ = [
    "Call",
    "Fault",
    "HttpSampleServer",
    "ModelImage",
    "ModelMessage",
    "ModelRequest",
    "ModelUsage",
    "Reply",
    "SampleModel",
    "SampleOptions",
    "http_sample_server",
    "sample_model",
    "sample_server",
]
