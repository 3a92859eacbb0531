"""Finding the simple commands in tree-sitter's tree.

The grammar was made for editors, and misreads much without reporting an error: it joins lines, drops
escaped blanks and overlooks backticks. So the tree only says where commands and substitutions lie.
`Scanner` reads each command's own text, and all that is between commands must be accounted for.
"""

import re
import sys
from collections.abc import Iterable, Iterator

from tree_sitter import Node

from narya.permissions.commands.parts import Part, Redirection, part_from
from narya.permissions.commands.words import Operator, Scanner, Word, names, words_in

MAX_DEPTH = 16
MAX_PARTS = 1000


_STRUCTURES = names("""program list pipeline subshell compound_statement redirected_statement negated_command
    if_statement elif_clause else_clause while_statement for_statement do_group case_statement case_item
    function_definition heredoc_redirect c_style_for_statement ERROR""")
_COMMANDS = names("""command declaration_command unset_command test_command variable_assignment
    variable_assignments""")
_REDIRECTIONS = names("file_redirect herestring_redirect file_descriptor << <<-")
_EXPANSIONS = names("command_substitution process_substitution expansion arithmetic_expansion")
_SEPARATORS = names("; & && || | |& ( ) ;; ;& ;;&")
_KEYWORDS = names("if then elif else fi while until for in do done case esac function { } !")
_RESERVED = _KEYWORDS | names("select coproc ]]")
# These evaluate a subscript in a variable's name, and so run any substitution in it, even in quotes.
TAKE_NAMES = names("test [ [[ printf read unset let declare typeset local readonly export wait mapfile")

_GAP = re.compile(r"(?:[ \t\n]|(?<=[ \t\n])\\\n|\\\n[ \t])*")
_LINE_END = re.compile(r"[ \t]*\n")
_COMMAND_END = re.compile(r"(?:[ \t]|\\\n)*+(?:[\n;|)`]|&(?!>)|(?<=[ \t])#|\Z)")
# A variable's value is evaluated in arithmetic, offsets and subscripts, and can hold a substitution.
_PLAIN_EXPANSION = re.compile(
    r"""\$\(\([-+*/%\d ()]*\)\)
    | \$\{\#?(?:\w+|[@*])(?:\[(?:\d+|[@*])\])?
      (?: :\d+(?::\d+)? | (?::?[-+?]|[#%/^,])(?:[\w ./:*?,=@#%+~^-]|\$\w)*+ )?\}""",
    re.VERBOSE | re.ASCII,
)
_DELIMITER = re.compile(r"""\\?[\w.-]+|'[\w.-]+'|"[\w.-]+\"""", re.ASCII)
# Programs read upper-case names, and a few with underscores, such as `http_proxy`.
_PRIVATE_NAME = re.compile(r"[a-z][a-z0-9]*|_")
_NUMERIC_TESTS = names("-eq -ne -lt -le -gt -ge -v")


class Reader:
    def __init__(self, text: str) -> None:
        """`text` must have one character for each byte that tree-sitter was given."""
        self._text = text
        self._depth = 0
        # The one whose body is still to come, and the index of its part.
        self._here_document: tuple[Redirection, int] | None = None
        self.parts: list[Part] = []
        self.is_understood = True
        self.is_chain = True
        self.has_background_job = False

    def read(self, nodes: list[Node], start: int, end: int) -> None:
        """Read the statements that fill `text[start:end]`."""
        previous = ""
        for run in self._runs(_leaves(nodes)):
            if len(self.parts) > MAX_PARTS:
                break
            first, stop = run[0], run[-1].end_byte
            if first.type == "heredoc_body" or first.type == "heredoc_end":
                self._read_here_document(run, start)
            else:
                self._skip(start, first.start_byte)
                self._read_run(run, previous)
            self.is_chain &= first.type not in ("do", "case", "function") and previous + first.type != "()"
            start, previous = stop, first.type
        self._skip(start, end)
        self.is_understood &= self._here_document is None

    def _runs(self, leaves: Iterable[Node]) -> Iterator[list[Node]]:
        """Joins a command to its redirections, which the tree hangs on the whole chain."""
        run: list[Node] = []
        for leaf in leaves:
            if run and not self._continues(run, leaf):
                yield run
                run = []
            run.append(leaf)
        if run:
            yield run

    def _continues(self, run: list[Node], leaf: Node) -> bool:
        if leaf.type in ("heredoc_body", "heredoc_end"):
            return run[-1].type == "heredoc_body"
        return (
            (run[0].type in _COMMANDS or run[0].type in _REDIRECTIONS)
            and leaf.type not in _COMMANDS
            and not _COMMAND_END.match(self._text, run[-1].end_byte)
        )

    def _skip(self, start: int, end: int) -> None:
        self.is_understood &= start <= end and bool(_GAP.fullmatch(self._text, start, end))
        if self._here_document and "\n" in self._text[start:end].replace("\\\n", ""):
            self.is_understood = False

    def _read_run(self, run: list[Node], previous: str) -> None:
        kind, start, end = run[0].type, run[0].start_byte, run[-1].end_byte
        source, before, after = (
            self._text[start:end],
            self._text[start - 1 : start],
            self._text[end : end + 1],
        )
        if kind == "comment":
            self.is_understood &= before in " \t\n;" and after in "\n"
        elif kind in _SEPARATORS:
            self.has_background_job |= kind == "&"
            self.is_understood &= source + after not in ("((", "&>", "&&&", "||&", "|||")
            self.is_understood &= after not in (";", "&", "|") or kind == ")"
        elif kind in _KEYWORDS:
            self.is_understood &= before in " \t\n;&|()`" and after in " \t\n;&|)<>`"
        else:
            scanner = self._scanner(run, start, end)
            tokens = list(scanner.tokens())
            self.is_understood &= scanner.is_understood
            if kind in _COMMANDS or kind in _REDIRECTIONS:
                self.is_understood &= bool(_COMMAND_END.match(self._text, end))
                self.is_understood &= not any(node.type in _KEYWORDS for node in run)
                self._add(tokens, source)
            elif previous == "for" and not _PRIVATE_NAME.fullmatch(source):
                self._add(words_in(f"{source}="), f"for {source}")
            else:
                # A function's name, or a word of `for` or `case`.
                self.is_understood &= run[0].is_named and len(tokens) == 1 and isinstance(tokens[0], Word)
                self.is_understood &= after in " \t\n;|()"

    def _add(self, tokens: Iterable[Word | Operator], source: str) -> None:
        if source.startswith("[["):
            tokens = [token for token in tokens if token not in (Operator("&&"), Operator("||"))]
        part, is_valid = part_from(tokens, source)
        self.parts.append(part)
        self.is_understood &= is_valid and _is_plain(part)
        for redirection in part.redirections:
            if redirection.operator in ("<<", "<<-"):
                self.is_understood &= self._here_document is None
                self._here_document = redirection, len(self.parts) - 1

    def _read_here_document(self, run: list[Node], position: int) -> None:
        pending, self._here_document = self._here_document, None
        line_end = _LINE_END.match(self._text, position)
        if not pending or not line_end or run[-1].type != "heredoc_end":
            self.is_understood = False
            return
        redirection, index = pending
        delimiter, end = redirection.target, run[-1].end_byte
        *lines, last = self._text[line_end.end() : end].split("\n")
        self.is_understood &= (
            bool(_DELIMITER.fullmatch(delimiter.source))
            and (last.lstrip("\t") if redirection.operator == "<<-" else last) == delimiter.text
            and self._text[end : end + 1] in "\n"
            and not any(line.lstrip("\t").startswith(delimiter.text) for line in lines)
        )
        body = "\n".join(lines)
        if self._depth and sys.platform == "darwin":
            # Bash 3 finds the end of a substitution by counting parentheses, even in a here-document.
            self.is_understood &= ")" not in re.sub(r"(?<!\\)\([\w ,./-]*\)", "", body)
        if delimiter.source == delimiter.text:
            scanner = self._scanner(run, line_end.end(), end - len(last))
            scanner.here_document()
            self.parts[index] = self.parts[index]._replace(expands_here_document="$" in body)
            self.is_understood &= scanner.is_understood and not any(line.endswith("\\") for line in lines)

    def _scanner(self, run: list[Node], start: int, end: int) -> Scanner:
        # A node in double quotes can begin with the blanks before it.
        nodes = {
            node.end_byte - len(self._text[node.start_byte : node.end_byte].lstrip()): node
            for node in _expansions(run)
        }
        return Scanner(self._text, start, end, lambda at: self._read_expansion(nodes.get(at), at))

    def _read_expansion(self, node: Node | None, start: int) -> int | None:
        if node is None or self._depth >= MAX_DEPTH:
            return None
        end = node.end_byte
        source = self._text[start:end]
        self._depth += 1
        if source.startswith(("${", "$((", "$[")):
            self.is_understood &= bool(_PLAIN_EXPANSION.fullmatch(source))
            for inner in _expansions(node.children):
                self._read_expansion(inner, inner.start_byte)
        elif source.startswith("`"):
            # Bash finds the closing backtick and removes escapes before it parses what is inside.
            self.is_understood &= bool(re.fullmatch(r"`[^`\\#\n]*`", source))
            self.read(node.children[1:-1], start + 1, end - 1)
        else:
            self.read(node.children[1:-1], start + 2, end - 1)
        self._depth -= 1
        return end


def _is_plain(part: Part) -> bool:
    """Whether bash takes the part as a simple command, and its words show all that it runs."""
    if not part.words:
        return True
    program, *arguments = part.words
    if program.source == "[[":
        # Between the brackets, `<` compares, and the operands of `-eq` are arithmetic.
        sources = [word.source for word in arguments]
        return "]]" not in sources[:-1] and sources[-1:] == ["]]"] and _NUMERIC_TESTS.isdisjoint(sources)
    if program.text in TAKE_NAMES and any(re.search(r"\w\[", word.text) for word in arguments):
        return program.text == "printf" and not arguments[0].text.startswith("-")
    # After `name[`, bash reads on to `]` as one word.
    return program.is_literal and program.source not in _RESERVED and not re.match(r"\w+\[", program.source)


def _leaves(nodes: list[Node]) -> Iterator[Node]:
    stack = nodes[::-1]
    while stack:
        node = stack.pop()
        if node.type in _STRUCTURES and (node.child_count or node.type == "program"):
            stack += node.children[::-1]
        else:
            yield node


def _expansions(nodes: list[Node]) -> Iterator[Node]:
    """The outermost ones."""
    stack = nodes[::-1]
    while stack:
        node = stack.pop()
        if node.type in _EXPANSIONS:
            yield node
        else:
            stack += node.children[::-1]
