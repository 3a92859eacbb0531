"""`narya acp`."""

from narya.cli.options import command, current_home


@command("acp")
def acp() -> None:
    """Be an editor's agent, over the Agent Client Protocol.

    Zed, JetBrains IDEs and Neovim start this command, and speak to it on stdin and stdout.
    """
    from narya.acp.serving import serve

    serve(current_home())
