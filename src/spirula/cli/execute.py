"""Run a program, and its children, with Spirula as their only Vulkan driver.

For example:
  spirula exec -- ./my-tests
  spirula exec --profile nvidia-ada --check --report findings.json -- ctest

Findings are printed when the program has ended. The exit status is the program's, or 1 if that was 0 and there is a
finding. Each option but --accept can also be set as a variable: --subgroup-size as SPIRULA_SUBGROUP_SIZE, and so on.
"""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial

from spirula.checker.accepting import accepted_for
from spirula.cli import covering, finding_flags, paging
from spirula.cpu.options import ELEMENT_LAYOUTS
from spirula.support.cache import folder_of
from spirula.support.errors import Error, printable
from spirula.support.ledger import claim_output, note_input
from spirula.vulkan.driver import findings, install
from spirula.vulkan.driver.settings import DEFAULT_TIMEOUT, Settings, from_environment, read_value

_NOT_FOUND, _NOT_RUNNABLE, _KILLED = 127, 126, 128  # as shells have them
_PASSED_ON = (
    signal.SIGTERM,
    signal.SIGINT,
    *(getattr(signal, f"SIG{n}", signal.SIGTERM) for n in ("HUP", "QUIT", "USR1", "USR2")),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--profile", metavar="NAME|FILE", help="be that device, and report what it could not run")
    add("--subgroup-size", metavar="N", help="the size that the device reports (default: the profile's, or 32)")
    add("--element-layout", choices=ELEMENT_LAYOUTS, help="which lane owns which element of a cooperative matrix")
    add("--reverse", action="store_const", const="1", help="run workgroups and subgroups backwards")
    add("--check", action="store_const", const="1", help="report races, bad accesses and other faults")
    add("--non-finite", action="store_const", const="1", help="check, and report where a NaN or infinity first arises")
    add(
        "--timeout",
        metavar="SECONDS",
        help=f"lose the device if one dispatch takes longer (default {DEFAULT_TIMEOUT:g})",
    )
    covering.add_flag(parser)
    add("--inspect", action="store_const", const="1", help="count what each pipeline's lines would cost on a GPU")
    paging.add_flag(parser)
    add("--report", metavar="FILE", help="write the findings as JSON")
    add("--capture", metavar="FOLDER", help="save the dispatch of each finding there, as a job")
    add(
        "--capture-at",
        metavar="WHICH",
        help="save this one too: a dispatch such as 3.14, or a pipeline's name or module",
    )
    finding_flags.add_flags(parser)
    add("command", nargs=argparse.REMAINDER, metavar="-- PROGRAM ARGS", help="the program and its arguments")


def run(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise Error("give a program to run, as in: spirula exec -- ./my-tests")
    with tempfile.TemporaryDirectory(prefix="spirula-") as folder:
        manifest = _install(folder)
        settings = _settings(args)._replace(journal=os.path.join(folder, "journal"))
        for word in command:
            if os.path.isfile(word):
                note_input(word)
        accepted = accepted_for(args.accepted or settings.accepted, args.accept)
        for output in filter(None, (settings.report, settings.sarif)):
            claim_output(output)
        prints_costs, has_page = settings.inspect, paging.claimed(args)
        settings = settings._replace(inspect=prints_costs or has_page)
        with open(settings.journal, "w+b") as journal:
            status = _run_program(command, install.environment(manifest) | settings.variables())
            lines = journal.readlines()
    has_run = status not in (_NOT_FOUND, _NOT_RUNNABLE)
    if has_run and not findings.has_mark(lines, "used") and not install.has_loader():
        print(
            f"spirula: the driver was not used, and there is no {install.LOADER}; {install.GET_LOADER}", file=sys.stderr
        )
    if settings.capture_at and not findings.has_mark(lines, "captured"):
        findings.note(f"no dispatch was captured for {settings.capture_at!r}")
    entries = findings.sifted(findings.merged(lines), settings, accepted)
    inspections = findings.inspections(lines)
    for inspection in inspections if prints_costs else ():
        print(findings.inspection_text(inspection), file=sys.stderr)
    summary = accepted.summary() if accepted else []
    if entries or summary or settings.check:
        ending = "\n".join([*summary, findings.tally(entries)])
        print(*findings.texts_of(entries), ending, sep="\n\n", file=sys.stderr)
    program = next((word for word in reversed(command) if os.path.isfile(word)), command[0])
    findings.write_reports(settings, entries, accepted, inspections, program)
    if has_page:
        paging.write_for_program(args.html, command, inspections, entries if entries or settings.check else None)
    if status < 0:  # end as the program did, so that a shell sees the signal
        _die_by(-status)
    return _KILLED - status if status < 0 else status or int(bool(entries))


def _install(temporary: str) -> str:
    """The cache comes first, since a system may forbid running code from its temporary folder."""
    with suppress(Error):
        if folder := folder_of("driver"):
            return install.install(folder)
    return install.install(temporary)


def _settings(args: argparse.Namespace) -> Settings:
    """What is wrong with them is said here, before the program starts."""
    given = {field: text for field in Settings._fields if (text := getattr(args, field, None)) is not None}
    given |= {"ignore": ",".join(args.ignore)} if args.ignore else {}
    values = {field: read_value(field, text, "--" + field.replace("_", "-")) for field, text in given.items()}
    settings = from_environment(**values)
    if settings.profile:
        from spirula.vulkan.driver.face import Face

        Face(settings)
    for output in filter(None, (settings.report, settings.sarif, args.accept and settings.accepted)):
        if not os.access(os.path.dirname(output), os.W_OK):
            raise Error(f"cannot write {output}: there is no such folder, or it is read-only")
    return settings


def _run_program(command: list[str], variables: dict[str, str]) -> int:
    """Signals are held from before the program starts, so that none meant for it can end us instead."""
    awaited = {signal.SIGCHLD, *_PASSED_ON}
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    release = partial(signal.pthread_sigmask, signal.SIG_SETMASK, usual)
    try:
        program = subprocess.Popen(command, env=variables, close_fds=False, preexec_fn=release)
    except OSError as error:
        print(printable(f"spirula: error: cannot run {command[0]}: {error.strerror}"), file=sys.stderr)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE
    else:
        while program.poll() is None:
            sent = signal.sigtimedwait(awaited, 1)
            if sent and sent.si_signo != signal.SIGCHLD and sent.si_pid:  # the terminal's reach it by themselves
                program.send_signal(sent.si_signo)
        return program.returncode
    finally:
        release()


def _die_by(number: int) -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the program's core file is the one to keep
    sys.stderr.flush()
    with suppress(OSError):  # SIGKILL has no handler to reset
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
