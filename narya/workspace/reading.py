"""The `read` tool. These functions block, and run in a trio thread."""

import io
import os
import stat
from contextlib import suppress
from itertools import islice

from narya._util.text import printable, suggestion
from narya.permissions.locations import Location
from narya.permissions.policy import Policy
from narya.workspace.files import HEAD_BYTES, is_binary, open_real, open_text
from narya.workspace.images import image_format, read_image
from narya.workspace.pages import Page, read_page
from narya.workspace.results import Block, ToolError, text_block
from narya.workspace.saved_results import WHY_MISSING, is_saved_result
from narya.workspace.seen import SeenFiles, version_of

_MOST_ENTRIES = 200_000
_MOST_COMPARED = 2_000


def read(location: Location, page: Page, seen: SeenFiles) -> Block:
    """Raises `ToolError` and `OSError`."""
    with open_real(location.real) as (descriptor, status):
        if stat.S_ISDIR(status.st_mode):
            entries = io.StringIO("\n".join(_entries(descriptor)))
            return text_block(read_page(entries, page, is_numbered=False) or "[The folder is empty.]")
        # The version is taken first, so that a change during the read counts as not seen.
        version, block = version_of(descriptor, status), _read_file(descriptor, status.st_size, page)
    seen.add(location.real, version)
    return block


def _read_file(descriptor: int, size: int, page: Page) -> Block:
    head = os.pread(descriptor, HEAD_BYTES, 0)
    if kind := image_format(head):
        return read_image(descriptor, kind)
    if is_binary(head):
        raise ToolError(
            f"It is a binary file of {size:,} bytes. "
            "Only UTF-8 or UTF-16 text, and PNG, JPEG, GIF or WebP images, can be read."
        )
    with open_text(descriptor, head) as text:
        return text_block(read_page(text, page, is_numbered=True) or "[The file is empty.]")


def why_missing(location: Location, policy: Policy) -> str:
    if is_saved_result(location.real, policy.home):
        return WHY_MISSING
    if os.path.islink(location.written):
        return f"it is a link to {printable(location.real)}, which does not exist"
    folder, name = os.path.split(location.real)
    while not os.path.isdir(folder):
        folder, name = os.path.split(folder)
    nearest = ""
    # The names in a folder that would ask are not given away.
    if not policy.objections(Location(folder, folder)):
        with suppress(OSError), open_real(folder) as (descriptor, _), os.scandir(descriptor) as entries:
            nearest = suggestion(name, (entry.name for entry in islice(entries, _MOST_COMPARED)))
    advice = "Use search with a glob to find a file"
    is_in_tmp = location.real.startswith("/tmp/") and not policy.writable_folder_of(location.real)
    if is_in_tmp and policy.name != "unrestricted":
        advice = "Commands in the sandbox have a /tmp of their own, so use bash to read what one wrote there"
    return printable(f'{folder} has no "{name}"{nearest}') + f". {advice}"


def _entries(descriptor: int) -> list[str]:
    with os.scandir(descriptor) as entries:
        names = [
            printable(entry.name) + ("/" if entry.is_dir(follow_symlinks=False) else "")
            for entry in islice(entries, _MOST_ENTRIES + 1)
        ]
    if len(names) > _MOST_ENTRIES:
        raise ToolError(f"The folder has over {_MOST_ENTRIES:,} entries. Use search with a glob.")
    return sorted(names)
