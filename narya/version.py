VERSION = "0.1.0"


def other_version(host: str, client: str) -> str:
    return f"The host is Narya {host}, and this client is {client}. To match them, run: narya restart"
