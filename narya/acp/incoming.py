"""What an editor sends, in the terms of Narya's API."""

from collections.abc import Iterable
from typing import Any, cast
from urllib.parse import unquote, urlsplit

from acp import schema

from narya.cli.transcripts import fenced as fenced
from narya.errors import invalid_request
from narya.model import ImagePart
from narya.model.tools import ToolServerEntry


def message_from(blocks: Iterable[object]) -> tuple[str, list[ImagePart]]:
    """A resource is named where the person mentioned it, and its content follows all that they typed."""
    typed, attached, images = "", [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                typed = _joined(typed, block.text)
            case schema.ResourceContentBlock():
                typed = _joined(typed, _name_of(block.uri))
            case schema.EmbeddedResourceContentBlock(
                resource=schema.TextResourceContents(uri=uri, text=text)
            ):
                typed = _joined(typed, _name_of(uri))
                attached.append(f"{_name_of(uri)}:\n{fenced(text)}")
            case (
                schema.ImageContentBlock(mime_type=kind, data=data)
                | schema.EmbeddedResourceContentBlock(
                    resource=schema.BlobResourceContents(mime_type=str(kind), blob=data)
                )
            ) if kind.startswith("image/"):
                images.append(ImagePart(media_type=cast(Any, kind), data=data))
            case _:
                raise invalid_request({"prompt": "only text and images can be attached"})
    return "\n\n".join([typed, *attached]), images


def _joined(before: str, after: str) -> str:
    return f"{before} {after}" if before[-1:].strip() and after[:1].strip() else before + after


def _name_of(uri: str) -> str:
    """The model's tools take paths. A fragment says which lines were selected."""
    if not uri.startswith("file:///"):
        return uri
    parts = urlsplit(uri)
    return unquote(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")


def servers_from(servers: Iterable[object] | None) -> dict[str, ToolServerEntry]:
    entries = {}
    for server in servers or ():
        match server:
            case schema.McpServerStdio():
                env = {each.name: each.value for each in server.env}
                entry = ToolServerEntry(command=server.command, args=server.args, env=env)
            case schema.HttpMcpServer() | schema.SseMcpServer():
                headers = {each.name: each.value for each in server.headers}
                entry = ToolServerEntry(url=server.url, transport=server.type, headers=headers)
            case _:
                raise invalid_request({"mcpServers": "only stdio, http and sse servers can be used"})
        entries[server.name.replace("/", "-")] = entry
    return entries
