"""Time Narya beside other MCP gateways and agent hosts, and print the figures as Markdown.

    tox -e benchmark -- [SECTION...] [--only narya,mcp-hub] [--rounds N] [--seconds S]

`python -m tests.benchmark` takes the same arguments, and finds the peers as installed.py describes.
It exits with 1 if Narya fails or gives a wrong reply. A missed target is only shown.
"""

import argparse
import compileall
import resource
import signal
import sys
import time
from pathlib import Path

import narya
from tests.benchmark import agents, automation, calls, features, fleets, ladder, scaling, sweeps, terminal
from tests.benchmark.agent_hosts import AGENT_HOSTS
from tests.benchmark.contenders import CONTENDERS
from tests.benchmark.conversation_scaling import conversation_scaling
from tests.benchmark.conversations import conversations
from tests.benchmark.report import Report
from tests.benchmark.repository import repository
from tests.benchmark.rounds import Run

COMPARISONS = (
    *(calls.latency, calls.throughput, calls.payloads, calls.http_front, calls.http_server),
    *(fleets.listing, fleets.commands, fleets.start, fleets.start_reference, fleets.memory),
    agents.agents,
)
NARYA_ALONE = (
    *(calls.floor, calls.eras, sweeps.sweep, sweeps.silent, sweeps.beside_sweeps, sweeps.beside_result),
    *(fleets.idle, scaling.scaling, features.features, features.records, ladder.ladder),
    *(terminal.terminal, automation.automation, conversations, conversation_scaling, repository),
)
SECTIONS = {section.__name__.replace("_", "-"): section for section in (*COMPARISONS, *NARYA_ALONE)}
NAMES = CONTENDERS | AGENT_HOSTS


def read_options():
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmark", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="\n".join(SECTIONS))
    parser.add_argument("--only", default=",".join(NAMES), metavar="A,B", help="of %(default)s")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="default: %(default)s")
    parser.add_argument(
        "--seconds", type=float, default=0.5, metavar="S", help="of a turn; default: %(default)s"
    )
    options = parser.parse_intermixed_args()
    options.only = options.only.split(",")
    for given, known in ((options.sections, SECTIONS), (options.only, NAMES)):
        if unknown := set(given) - set(known):
            parser.error(f"there is no {', '.join(sorted(unknown))}. Choose from {', '.join(known)}")
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be over 0")
    return options


def main():
    options = read_options()
    compileall.compile_dir(Path(narya.__file__).parent, quiet=1)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # So that the contenders are ended too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gateways, hosts = ([name for name in options.only if name in each] for each in (CONTENDERS, AGENT_HOSTS))
    report = Report([name for name in CONTENDERS if name in (*options.only, "direct")], hosts)
    run = Run(gateways, options.rounds, options.seconds, report, hosts)
    try:
        for name in options.sections or SECTIONS:
            if SECTIONS[name] in COMPARISONS or "narya" in run.contenders:
                began = time.monotonic()
                SECTIONS[name](run)
                print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    finally:
        print(report.markdown(run.rounds))
    return report.narya_failed()


if __name__ == "__main__":
    sys.exit(main())
