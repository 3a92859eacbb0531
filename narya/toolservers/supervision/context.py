"""What one host lends to all of its supervisors."""

from collections.abc import Mapping

from attrs import frozen

from narya._util.masking import Secrets
from narya._util.tasks import Tasks
from narya.home import Home
from narya.processes.reaper import Reaper
from narya.toolservers.signin.sign_in import SignInContext


@frozen(kw_only=True)
class HostContext:
    home: Home
    environment: Mapping[str, str]
    secrets: Secrets
    tasks: Tasks
    reaper: Reaper
    sign_ins: SignInContext
