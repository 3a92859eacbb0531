"""An entry of the log, in a page or on the event stream."""

from datetime import datetime

from attrs import frozen

from narya.model.common import JsonObject, described


@frozen(kw_only=True)
class Record:
    """Something that happened."""

    id: str = described("Its place in the log, which is also its event id.")
    type: str = described("`noun.verb`. Later releases may add types.")
    time: datetime = described("When it happened.")
    data: JsonObject = described("The details, by type.")
