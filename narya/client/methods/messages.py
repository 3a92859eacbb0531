from narya import operations
from narya.client.methods.common import EveryItem, Method


class MessagesMethods:
    submit_message = Method(operations.SubmitMessage)
    messages = Method(operations.ListMessages)
    all_messages = EveryItem(operations.ListMessages)
    interrupt = Method(operations.InterruptSession)
    turn = Method(operations.GetTurn)
