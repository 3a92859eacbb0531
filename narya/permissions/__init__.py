"""Whether an action may go ahead: the rules, and asks that wait for a person."""
