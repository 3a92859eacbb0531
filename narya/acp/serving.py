"""Speaking the protocol on stdin and stdout."""

from narya.home import Home


def serve(home: Home) -> None:
    raise NotImplementedError
