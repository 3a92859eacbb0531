"""Landlock, which stops what a read-only mount does not: writing to a FIFO, and connecting to a socket.

It forbids mounting, so it has to be applied inside the sandbox, and bubblewrap cannot do that. Perl can, and
starts in a tenth of Python's time.
"""

from collections.abc import Sequence
from enum import Enum

_WRITE_FILE, _MOVE_BETWEEN_FOLDERS, _CONNECT_TO_OUTSIDE_SOCKET = 1 << 1, 1 << 13, 1 << 16
_SCOPE_ABSTRACT_SOCKETS = 1
_GRANTED = _WRITE_FILE | _MOVE_BETWEEN_FOLDERS

# The command's variables have this before their names until Landlock applies, so that none acts on Perl.
VARIABLE_PREFIX = "_"

# Calls 444 to 446 create a ruleset, add a rule and apply it. 010000000 is O_PATH.
_SCRIPT = """
my ($handled, $scoped, $granted, $count) = splice @ARGV, 0, 4;
my $ruleset = syscall 444, my $attributes = pack("QQQ", $handled, 0, $scoped), 24, 0;
$ruleset >= 0 or die "bwrap: Landlock: $!\\n";
for (splice @ARGV, 0, $count) {
    sysopen my $folder, $_, 010000000 or die "bwrap: $_: $!\\n";
    syscall(445, $ruleset, 1, my $rule = pack("Ql", $granted, fileno $folder), 0) and die "bwrap: $_: $!\\n";
}
syscall(446, $ruleset, 0) and die "bwrap: Landlock: $!\\n";
%ENV = map { substr($_, 1), $ENV{$_} } grep /^_/, keys %ENV;
exec { $ARGV[0] } @ARGV or die "bwrap: $ARGV[0]: $!\\n";
"""


class Landlock(Enum):
    """The rights that it handles and its scopes, best first. A kernel refuses those that it does not know."""

    WRITES_AND_SOCKETS = (_GRANTED | _CONNECT_TO_OUTSIDE_SOCKET, _SCOPE_ABSTRACT_SOCKETS)
    WRITES = (_GRANTED, 0)

    def launcher(self, perl: str, writable: Sequence[str]) -> list[str]:
        """The arguments that go before a program's."""
        return [perl, "-e", _SCRIPT, *map(str, (*self.value, _GRANTED, len(writable))), *writable]
