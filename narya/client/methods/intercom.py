from narya import operations
from narya.client.methods.common import EveryItem, Method


class IntercomMethods:
    peers = Method(operations.ListPeers)
    all_peers = EveryItem(operations.ListPeers)
    send_intercom = Method(operations.SendIntercomMessage)
    intercom_messages = Method(operations.ListIntercomMessages)
    all_intercom_messages = EveryItem(operations.ListIntercomMessages)
