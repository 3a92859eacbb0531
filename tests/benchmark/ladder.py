"""What a large ladder adds to the start of a turn."""

from statistics import median
from time import perf_counter

from narya import Client
from narya.testing import sample_model
from tests.benchmark.client import check
from tests.benchmark.contenders import Narya

ENTRIES = 2000
MOST_ADDED_MS = 2


def ladder(run):
    arrivals = []

    def answer(request):
        arrivals.append(perf_counter())
        return "Listed." if "number-0" in request.instructions else "Bare."

    with sample_model(answer) as model, Narya({}) as narya:
        narya.sections = {"providers.sample": model.provider(), "sessions": {"model": "sample/sample"}}
        narya.configure()
        narya.start()
        client, bare, full = Client(narya.narya_home.path), narya.home / "bare", narya.home / "full"
        bare.mkdir()
        fill_ladder(full / ".claude", ENTRIES)
        client.set_trust(str(full), True)

        def until_first_request(directory, expected):
            session = client.create_session(str(directory)).id
            began = perf_counter()
            check(client.run(session, "Hello.").text == expected, "the skills were not listed as expected")
            return (arrivals[-1] - began) * 1000

        row = run.report.limit(
            f"Submit to first request with {ENTRIES:,} entries, against none plus 2, ms", 1
        )
        for _ in range(run.rounds):
            pairs = run.repeat(
                lambda: (until_first_request(bare, "Bare."), until_first_request(full, "Listed.")), 10
            )
            without, with_entries = map(median, zip(*pairs, strict=True))
            row.add(narya=with_entries, baseline=without + MOST_ADDED_MS)


def fill_ladder(folder, entries):
    for number in range(entries):
        name = f"number-{number}"
        path = folder / (f"skills/{name}/SKILL.md", f"commands/{name}.md", f"agents/{name}.md")[number % 3]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            f"---\nname: {name}\ndescription: {'What it is for. ' * 10}\n---\n{'How to do it. ' * 200}"
        )
