from narya import operations
from narya.client.methods.common import Method


class ChangesMethods:
    diff = Method(operations.GetDiff)
    undo = Method(operations.UndoChanges)
    apply = Method(operations.ApplyChanges)
