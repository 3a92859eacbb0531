"""What all of one host's sign-ins share."""

from narya._util.masking import Secrets
from narya._util.tasks import Tasks
from narya.toolservers.signin.credentials import Credentials
from narya.toolservers.signin.redirects import Redirects


class SignInContext:
    def __init__(self, credentials: Credentials, secrets: Secrets, tasks: Tasks) -> None:
        self.credentials, self.secrets, self.log = credentials, secrets, tasks.log
        self.redirects = Redirects(credentials, tasks)
