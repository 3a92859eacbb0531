from narya import operations
from narya.client.methods.common import EveryItem, Method


class RecordsMethods:
    records = Method(operations.ListRecords)
    all_records = EveryItem(operations.ListRecords)
