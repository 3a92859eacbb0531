"""Showing what a package would run, as text that cannot drive the terminal or pass for Narya's own."""

from pathlib import Path

import click

from narya.cli.diffs import painted_diff, visible_lines
from narya.cli.output import paint, print_fields
from narya.packages.install.installing import Candidate
from narya.packages.install.review import Review, changes, file_text, saved_review
from narya.packages.install.versions import PACKAGE
from narya.packages.manifest import Manifest
from narya.packages.origin import Origin

_MOST_NAMES = 40


def print_summary(manifest: Manifest, origin: Origin | None) -> None:
    print_fields(
        {
            "package": f"{manifest.name} {manifest.version or ''}".strip(),
            "about": manifest.description,
            "source": origin.source if origin else "put there by hand",
            "ref": origin.ref if origin else None,
            "commit": origin.commit if origin else None,
        }
    )
    _print_part("Not supported, and left out", list(manifest.unsupported))


def print_candidate(candidate: Candidate) -> None:
    print_summary(candidate.manifest, candidate.origin)
    _print_part("Not copied", candidate.left_out)
    root = candidate.version / PACKAGE
    if old := candidate.replaces:
        for title, diff in changes(saved_review(old), old / PACKAGE, candidate.review, root):
            _print_block(title, painted_diff(diff) if diff else [])
    else:
        print_code(candidate.review, root)


def print_code(review: Review, root: Path) -> None:
    if not (review.commands or review.scripts):
        click.echo("\nIt declares no build, tool server, hook, slot or workflow.")
    _print_part("It runs these as you, outside any sandbox", review.commands)
    for path in review.scripts:
        _print_block(path, visible_lines(file_text(root / path)))
    names = review.other_files
    more = [f"and {len(names) - _MOST_NAMES:,} more"] if len(names) > _MOST_NAMES else []
    _print_part("Its code and skills may use these other files", names[:_MOST_NAMES] + more)


def _print_part(title: str, texts: list[str]) -> None:
    if texts:
        _print_block(title, visible_lines("\n".join(texts)))


def _print_block(title: str, lines: list[str]) -> None:
    heading = paint("\\n".join(visible_lines(title)), "yellow")
    click.echo("\n".join([f"\n{heading}" if lines else heading, *(f"  | {line}" for line in lines)]))
