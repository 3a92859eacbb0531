"""What one host lends to all of its supervisors."""

from collections.abc import Mapping
from logging import Logger

from attrs import frozen

from narya.home import Home
from narya.masking import Secrets
from narya.store.credentials import Credentials
from narya.toolservers.reaper import Reaper
from narya.toolservers.signin.redirects import Redirects


@frozen(kw_only=True)
class Surroundings:
    home: Home
    environment: Mapping[str, str]
    secrets: Secrets
    log: Logger
    reaper: Reaper
    credentials: Credentials
    redirects: Redirects
