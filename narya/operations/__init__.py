"""Every operation of the API, declared once for the host, both clients and the OpenAPI document.

An operation is a class, in the module named after its tag, and its fields are its parameters. A field named
in the path goes there. The others go in the JSON body of a POST, PUT or PATCH, or else in the query.
Every name is also `narya.operations.NAME`, which loads on first use.
"""

# ruff: noqa: F403

from typing import TYPE_CHECKING

from narya.model import find_in_tags

if TYPE_CHECKING:
    from narya.operations.agents import *
    from narya.operations.calls import *
    from narya.operations.changes import *
    from narya.operations.common import *
    from narya.operations.events import *
    from narya.operations.host import *
    from narya.operations.intercom import *
    from narya.operations.ladder import *
    from narya.operations.lanes import *
    from narya.operations.messages import *
    from narya.operations.monitors import *
    from narya.operations.packages import *
    from narya.operations.permissions import *
    from narya.operations.providers import *
    from narya.operations.records import *
    from narya.operations.schedules import *
    from narya.operations.sessions import *
    from narya.operations.sign_in import *
    from narya.operations.tools import *
    from narya.operations.workflows import *
else:

    def __getattr__(name):
        return find_in_tags(__name__, name)
