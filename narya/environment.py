"""Which environment variables pass to a background host, and from a host to its servers."""

import re
from collections.abc import Mapping
from fnmatch import translate

_OF_THE_SESSION = """
    HOME USER LOGNAME LANG LANGUAGE LC_* TZ TMPDIR TMP TEMP XDG_* __CF_USER_TEXT_ENCODING
    DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_SESSION_BUS_ADDRESS SSH_AUTH_SOCK SSH_AGENT_PID
"""

_NEEDED_TO_WORK = """
    PATH SHELL TERM
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy
    SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE
    AWS_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT
    JAVA_HOME DOTNET_ROOT GOPATH GOROOT CARGO_HOME RUSTUP_HOME PYENV_ROOT NVM_DIR VOLTA_HOME ASDF_DATA_DIR
"""

# Without these, a server would quietly act on the default account and not on the one that the user chose.
_CHOOSING_AN_ACCOUNT = """
    AWS_PROFILE AWS_DEFAULT_PROFILE AWS_REGION AWS_DEFAULT_REGION AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE
    AZURE_CONFIG_DIR AZURE_SUBSCRIPTION_ID AZURE_TENANT_ID
    CLOUDSDK_CONFIG CLOUDSDK_ACTIVE_CONFIG_NAME CLOUDSDK_CORE_PROJECT GOOGLE_CLOUD_PROJECT
    GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG
    DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_CERT_PATH DOCKER_TLS_VERIFY CONTAINER_HOST
    GH_HOST GH_CONFIG_DIR GIT_CONFIG_GLOBAL GNUPGHOME
"""


def matching(environment: Mapping[str, str], *patterns: str) -> dict[str, str]:
    wanted = re.compile("|".join(map(translate, patterns)))
    return {name: value for name, value in environment.items() if patterns and wanted.match(name)}


def session_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """What a login shell inherits from the user's session, with nothing of any one project's."""
    return matching(environment, *_OF_THE_SESSION.split())


def common_environment(host: Mapping[str, str]) -> dict[str, str]:
    """What every server gets. It gets the host's other variables only by naming them."""
    return matching(host, *(_OF_THE_SESSION + _NEEDED_TO_WORK + _CHOOSING_AN_ACCOUNT).split())
