from narya import operations
from narya.client.methods.common import EveryItem, Method


class LadderMethods:
    ladder = Method(operations.ListLadder)
    all_ladder_entries = EveryItem(operations.ListLadder)
    expand = Method(operations.ExpandEntry)
    trust = Method(operations.ListTrust)
    all_trust = EveryItem(operations.ListTrust)
    set_trust = Method(operations.SetTrust)
    agents = Method(operations.ListAgents)
    all_agents = EveryItem(operations.ListAgents)
    agent = Method(operations.GetAgent)
