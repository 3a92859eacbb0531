"""What a policy says about one call."""

from typing import Literal, TypeAlias

from attrs import frozen

Decision: TypeAlias = Literal["allow", "ask", "deny"]

_VERBS = {"allow": "allows it", "ask": "asks about it", "deny": "denies it"}


@frozen
class Verdict:
    decision: Decision
    # A clause for a record, a person and a model, such as "~/.ssh/id_rsa is private".
    reason: str
    is_by_rule: bool = False
    # The grants that together answer an ask. With none, an approval cannot be remembered.
    grants: tuple[str, ...] = ()

    def with_question(self, reason: str, grant: str) -> "Verdict":
        """Adds a reason to ask to a verdict that does not deny."""
        if self.decision == "allow":
            return Verdict("ask", reason, grants=(grant,))
        return Verdict("ask", f"{self.reason}, and {reason}", grants=self.grants and (*self.grants, grant))


def by_rule(decision: Decision, rule: str) -> Verdict:
    return Verdict(decision, f'the rule "{rule}" {_VERBS[decision]}', True)
