"""Markdown as it streams. A line is finished once it has ended, so the cost does not grow with the reply.

Only a table waits for its end, since that settles its columns. Line breaks are kept as the model wrote them.
"""

import re
from itertools import groupby

from markdown_it import MarkdownIt
from rich import box
from rich.table import Table
from rich.text import Text

from narya.terminal.highlighting import Highlighter
from narya.terminal.lines import CONSOLE, INDENT, joined, plain, wrapped

_PARSER = MarkdownIt("commonmark", {"html": False}).enable("strikethrough")
_INLINE_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline"}
_MARKED = re.compile(r"[\\`*_~\[<&]")
_FENCE = re.compile(r"( *)((?:[-*+]|\d{1,9}[.)]) +)?(`{3,}(?!.*`)|~{3,}) *([\w+#-]*)")
_HEADING = re.compile(r" {0,3}(#{1,6}) +(.*)")
_RULE = re.compile(r" {0,3}([-*_=])(?: *\1){2,} *")
_LEAD = re.compile(r"((?: {0,3}> ?){0,8})( *)(?:([-*+]|\d{1,9}[.)]) +)?")
_ITEM = re.compile(r"\s*(?:[-*+]|\d{1,9}[.)]) ")
_TABLE_RULE = re.compile(r"[ |:]*-[ |:-]*")
_CELL_END = re.compile(r"(?<!\\)\|")
# A longer line is finished in pieces, and so is a longer table.
_LONGEST_LINE, _MOST_ROWS = 3000, 200
_LIVE_ROWS = 12
_CODE_AT_ONCE = 10


class MarkdownStream:
    def __init__(self) -> None:
        self._unended = ""
        self._fence, self._fence_indent = "", 0
        self._code = Highlighter("")
        self._table: list[str] = []
        self._has_begun = self._needs_gap = self._is_in_list = False

    def feed(self, text: str, width: int) -> list[Text]:
        """The rows that this text finishes."""
        *lines, self._unended = (self._unended + text).replace("\r\n", "\n").split("\n")
        pieces = [piece for line in lines for piece in _in_pieces(line)]
        *ended, self._unended = _in_pieces(self._unended)
        return self._finish([*pieces, *ended], width)

    def end(self, width: int) -> list[Text]:
        return [*self.feed("\n" if self._unended else "", width), *self._end_table(width)]

    def unfinished(self, width: int) -> list[Text]:
        line = self._unended
        if self._fence:
            return self._indented(self._code.peek([self._dedented(line)])) if line.strip(" `~") else []
        if self._table:
            rows = _table([*self._table[:2], *self._table[2:][-_LIVE_ROWS:]], width)
        else:
            rows = (
                self._text(line, width) if line.strip() and not line.lstrip().startswith(("```", "|")) else []
            )
        return [Text(), *rows] if rows and self._needs_gap else rows

    def _finish(self, lines: list[str], width: int) -> list[Text]:
        rows: list[Text] = []
        # Neighbouring lines of code are highlighted together.
        for is_code, group in groupby(lines, self._is_code):
            if is_code:
                code = list(map(self._dedented, group))
                for start in range(0, len(code), _CODE_AT_ONCE):
                    rows += self._spaced(self._indented(self._code.take(code[start : start + _CODE_AT_ONCE])))
            else:
                for line in group:
                    rows += self._finish_line(line, width)
        return rows

    def _is_code(self, line: str) -> bool:
        mark = line.strip()
        return bool(self._fence) and not (mark.startswith(self._fence) and not mark.strip(self._fence[0]))

    def _finish_line(self, line: str, width: int) -> list[Text]:
        if self._fence:
            self._fence, self._needs_gap = "", True
            return []
        if line.lstrip().startswith("|"):
            rows = []
            if len(self._table) == _MOST_ROWS:
                head, rows = self._table[:2], self._end_table(width)
                self._table = head if _has_head(head) else []
            self._table.append(line)
            return rows
        rows = self._end_table(width)
        if line.strip() and not self._is_indented_code(line):
            self._is_in_list = bool(_ITEM.match(line)) or (self._is_in_list and line[0].isspace())
        if fence := _FENCE.match(line):
            if fence[2]:
                rows += self._spaced(_prose(fence[1] + fence[2], width))
            self._fence, self._fence_indent = fence[3], fence.start(3)
            self._code, self._needs_gap = Highlighter(fence[4]), self._has_begun
        elif line.strip():
            rows += self._spaced(self._text(line, width))
        else:
            self._needs_gap = self._has_begun
        return rows

    def _is_indented_code(self, line: str) -> bool:
        return line.startswith(("    ", "\t")) and not self._is_in_list

    def _text(self, line: str, width: int) -> list[Text]:
        return [plain(line)] if self._is_indented_code(line) else _prose(line, width)

    def _end_table(self, width: int) -> list[Text]:
        lines, self._table = self._table, []
        return self._spaced(_table(lines, width)) if lines else []

    def _spaced(self, rows: list[Text]) -> list[Text]:
        gap = [Text()] if self._needs_gap else []
        self._has_begun, self._needs_gap = True, False
        return gap + rows

    def _dedented(self, line: str) -> str:
        return line.removeprefix(" " * self._fence_indent)

    def _indented(self, code: list[Text]) -> list[Text]:
        """Code is left for the terminal to wrap, so that a long line is copied as one."""
        return [joined(INDENT * 2, line) if line else line for line in code]


def rendered(text: str, width: int) -> list[Text]:
    stream = MarkdownStream()
    return [*stream.feed(text, width), *stream.end(width)]


def _in_pieces(line: str) -> list[str]:
    pieces, start = [], 0
    while len(line) - start > _LONGEST_LINE:
        end = line.rfind(" ", start + _LONGEST_LINE // 2, start + _LONGEST_LINE) + 1 or start + _LONGEST_LINE
        pieces.append(line[start:end])
        start = end
    return [*pieces, line[start:]]


def _prose(line: str, width: int) -> list[Text]:
    if heading := _HEADING.match(line):
        return wrapped(_inline(heading[2], "bold cyan" if len(heading[1]) <= 2 else "bold"), width)
    if _RULE.fullmatch(line):
        return [plain(INDENT + "─" * min(width - 4, 40), "dim")]
    line = line.expandtabs(4)
    lead = _LEAD.match(line)
    assert lead
    margin = joined(INDENT, ("│ " * lead[1].count(">"), "dim"), lead[2][: width // 2])
    marker = "" if not lead[3] else "• " if lead[3] in "-*+" else f"{lead[3]} "
    text = _inline(line[lead.end() :], "italic" if lead[1] else "")
    return wrapped(text, width, joined(margin, (marker, "cyan")), joined(margin, " " * len(marker)))


def _inline(source: str, style: str = "") -> Text:
    """A link's target is written out, and is never a hyperlink of the terminal's."""
    if not _MARKED.search(source):
        return plain(source, style)
    parts: list[tuple[str, str]] = []
    styles, target, link_start = [style], "", 0
    for token in _PARSER.parseInline(source)[0].children or ():
        if token.type == "link_open":
            target, link_start = str(token.attrs["href"]), len(parts)
        elif token.type == "link_close" and target != "".join(text for text, _ in parts[link_start:]):
            parts.append((f" ({target})", "dim"))
        if token.nesting > 0:
            styles.append(_INLINE_STYLES[token.type.removesuffix("_open")])
        elif token.nesting < 0:
            styles.pop()
        elif token.type == "image":
            parts += [(token.content, ""), (f" ({token.attrs['src']})", "dim")]
        else:
            parts.append((token.content, " ".join([*styles, "cyan" * (token.type == "code_inline")]).strip()))
    return joined(*parts)


def _has_head(lines: list[str]) -> bool:
    return len(lines) > 1 and bool(_TABLE_RULE.fullmatch(lines[1]))


def _table(lines: list[str], width: int) -> list[Text]:
    head, *body = (
        [cell.strip().replace("\\|", "|") for cell in _CELL_END.split(line.strip()[1:].removesuffix("|"))]
        for line in lines
    )
    # Too many columns for the terminal would lose their text.
    if not _has_head(lines) or max(map(len, [head, *body])) > min(len(head), width // 8):
        return [row for line in lines for row in _prose(line, width)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
    for title, rule in zip(head, [*body[0], *[""] * len(head)], strict=False):
        is_right = rule.endswith(":") and not rule.startswith(":")
        table.add_column(_inline(title), justify="right" if is_right else "left", overflow="fold")
    for cells in body[1:]:
        table.add_row(*map(_inline, cells))
    rows = []
    for segments in CONSOLE.render_lines(table, CONSOLE.options.update_width(width - 3), pad=False):
        rows.append(Text.assemble(INDENT, *((each.text, each.style or "") for each in segments)))
        rows[-1].rstrip()
    return rows
