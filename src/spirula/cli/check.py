"""Run a kernel under the checker, which reports bad accesses, data races, deadlocks, unwritten and undefined values,
and divergent barriers and matrix operations. Exits 1 on a finding or a mismatch.

For example:
  spirula check job.toml --non-finite
"""

from __future__ import annotations

import argparse
from collections import Counter

from spirula.checker.kinds import KINDS, WORDS
from spirula.checker.sarif import write_sarif
from spirula.cli import covering, finding_flags, job_flags, paging, watching
from spirula.cli import job_report as report
from spirula.jobs.workload import Workload
from spirula.support.errors import CheckError, Finding
from spirula.support.settings import Setting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    job_flags.add_job_flags(parser)
    job_flags.add_variant_flags(parser)
    watching.add_flags(parser)
    finding_flags.add_flags(parser)
    covering.add_flag(parser)
    paging.add_flag(parser)
    for word in WORDS:
        kind = KINDS[word]
        meaning = f"report {kind.summary} (the default)" if kind.by_default else f"also report {kind.summary}"
        parser.add_argument(f"--{word}", dest="checks", action="append_const", const=word, help=meaning)


def _record(finding: Finding) -> dict[str, object]:
    return {key: getattr(finding, key) for key in ("kind", "file", "line", "message", "count", "notes", "details")}


def run(args: argparse.Namespace) -> int:
    root = job_flags.settings_from(args)
    own = root.table().get("check")
    words = [*(own.as_list(str) if own else ()), *(args.checks or ()), "gaps"]
    root.table()["check"] = Setting(words, ("check",), own.origin if own else "")
    finding_flags.apply_flags(root, args)
    job, watch = job_flags.compiled_job(root, checked=True, accepts=args.accept), watching.asked(args)
    has_page = paging.claimed(args)
    with report.prints_aside(args.json):
        workload = Workload(job)
        kernel = job.kernel(element_layout=args.element_layout, reverse=args.reverse, watch=watch, inspect=has_page)
        findings = []
        try:
            with watching.shown_on_failure(kernel, watch):
                workload.launch.run(kernel, job.timeout)
        except CheckError as error:
            findings = error.findings
    if has_page:
        paging.write_for_job(args.html, job, kernel, findings)
    comparisons = workload.comparisons()
    ok = not findings and report.all_ok(comparisons)
    if args.sarif:
        write_sarif(args.sarif, findings, job.shader_path)

    if args.json:
        records = [_record(finding) for finding in findings]
        more = {"notes": kernel.notes, **(job.accepted.record() if job.accepted else {})}
        report.print_result_json(comparisons, not findings, findings=records, **more, **watching.records(kernel, watch))
    else:
        print(report.headline(job, kernel), *findings, sep="\n\n", end="\n\n")
        print(watching.text(kernel, watch), end="")
        report.print_comparisons(comparisons)
        for line in [*(f"note: {note}" for note in kernel.notes), *(job.accepted.summary() if job.accepted else ())]:
            print(line)
        kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(f.kind for f in findings).items())
        count = "1 finding" if len(findings) == 1 else f"{len(findings)} findings"
        print(f"{count}: {kinds}" if findings else "no findings")
    return 0 if ok else 1
