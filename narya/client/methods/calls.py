from narya import operations
from narya.client.methods.common import Method


class CallsMethods:
    submit_call = Method(operations.SubmitToolCall)
    tool_call = Method(operations.GetToolCall)
    cancel_call = Method(operations.CancelToolCall)
