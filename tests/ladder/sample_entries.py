from narya.ladder.entries import Entry


def entry(body="", fields=None, **others):
    defaults = {"kind": "command", "name": "it", "description": "", "origin": "user", "state": "active"}
    return Entry(**{**defaults, "path": "/skills/it/SKILL.md", **others}, body=body, fields=fields or {})
