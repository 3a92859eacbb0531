"""The methods of both clients, in a module for each tag."""

from narya.client.methods.calls import CallsMethods
from narya.client.methods.changes import ChangesMethods
from narya.client.methods.host import HostMethods
from narya.client.methods.intercom import IntercomMethods
from narya.client.methods.ladder import LadderMethods
from narya.client.methods.messages import MessagesMethods
from narya.client.methods.monitors import MonitorsMethods
from narya.client.methods.packages import PackagesMethods
from narya.client.methods.permissions import PermissionsMethods
from narya.client.methods.providers import ProvidersMethods
from narya.client.methods.records import RecordsMethods
from narya.client.methods.schedules import SchedulesMethods
from narya.client.methods.sessions import SessionsMethods
from narya.client.methods.sign_in import SignInMethods
from narya.client.methods.tools import ToolsMethods
from narya.client.methods.workflows import WorkflowsMethods


class Methods(
    HostMethods,
    SignInMethods,
    ToolsMethods,
    CallsMethods,
    RecordsMethods,
    PermissionsMethods,
    SessionsMethods,
    MessagesMethods,
    ChangesMethods,
    MonitorsMethods,
    IntercomMethods,
    SchedulesMethods,
    WorkflowsMethods,
    LadderMethods,
    ProvidersMethods,
    PackagesMethods,
):
    pass
