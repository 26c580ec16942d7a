"""What the driver finds in a program: each fault once, with where it was first seen and how often.

Under `spirula exec` every process appends to one journal as it goes, a JSON object to a line, so that nothing is lost
if it crashes; `exec` adds up the lines and reports. Otherwise a process prints each finding when it is new.
"""

from __future__ import annotations

import json
import os
import shlex
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from spirula.checker import kinds
from spirula.support.errors import Error, Finding, printable
from spirula.support.files import write_atomically
from spirula.vulkan.driver.manners import say
from spirula.vulkan.driver.settings import Settings

if TYPE_CHECKING:
    from spirula.checker.accepting import Accepted

REPORT_VERSION = 1
Entry = dict[str, Any]  # a finding as the report has it
_LISTED_CONSTANTS = 24
_SHOWN_AT_ONE_PLACE = 3


class Findings:
    def __init__(self) -> None:
        self._settings = Settings()
        self._entries: dict[str, Entry] = {}
        self._accepted: Accepted | None = None  # under `exec`, that is left to it
        self._lock = threading.RLock()

    def open(self, settings: Settings) -> None:
        if settings.journal != self._settings.journal:
            self._entries = {}
        self._settings = settings
        if settings.accepted and not settings.journal and not self._accepted:
            from spirula.checker.accepting import Accepted

            self._accepted = Accepted(settings.accepted)
        self.mark("used")

    def mark(self, event: str) -> None:
        """Tells `exec` that something has happened."""
        self.append({"mark": event})

    def add(self, finding: Finding, identity: object = None, context: Callable[[], Entry] = dict) -> None:
        """Findings of one `identity`, which defaults to their text, are one. `context` gives a new one more fields."""
        if finding.kind in self._settings.ignore.split(","):
            return
        key = _key(identity or str(finding))
        with self._lock:
            if key in self._entries:
                self._entries[key]["count"] += finding.count
                self.append({"key": key, "count": finding.count})
                return
            entry = self._entries[key] = {name: getattr(finding, name) for name in _FIELDS} | context()
            if not self.append({"key": key, **entry}) and not _is_accepted(entry, self._accepted):
                say(text_of(entry))

    def append(self, line: Entry) -> bool:
        """The file is opened each time, since programs close descriptors that they do not know."""
        with suppress(OSError):  # a process may outlive `exec`, and then speaks for itself
            descriptor = os.open(self._settings.journal, os.O_WRONLY | os.O_APPEND)
            with open(descriptor, "wb", buffering=0) as file:
                return bool(file.write(json.dumps(line).encode() + b"\n"))
        return False

    def close(self) -> None:
        if not self._settings.journal:
            with self._lock:
                entries = [*self._entries.values()]
            entries = sifted(entries, self._settings, self._accepted)
            for line in [*(self._accepted.summary() if self._accepted else ()), *([tally(entries)] if entries else ())]:
                say(line)
            try:
                write_reports(self._settings, entries, self._accepted)
            except Error as error:
                say(f"spirula: error: {error}")


_FIELDS = ("kind", "file", "line", "message", "count", "notes", "details")
FINDINGS = Findings()


def _key(identity: object) -> str:
    return sha256(ascii(identity).encode()).hexdigest()[:16]


def note(text: str) -> None:
    say(f"spirula: note: {printable(text)}")


def merged(journal: Iterable[bytes]) -> list[Entry]:
    entries: dict[str, Entry] = {}
    for line in journal:
        with suppress(ValueError, KeyError):  # a line with no finding, or one that a full disk cut short
            entry = json.loads(line)
            key = entry.pop("key")
            if key in entries:
                entries[key]["count"] += entry["count"]
            elif "kind" in entry:
                entries[key] = entry
    return [*entries.values()]


def has_mark(journal: Collection[bytes], event: str) -> bool:
    return json.dumps({"mark": event}).encode() + b"\n" in journal


def tally(entries: Collection[Entry]) -> str:
    return f"{len(entries):,} finding{'' if len(entries) == 1 else 's'}"


def inspections(journal: Iterable[bytes]) -> list[Entry]:
    """The most wasteful pipelines come first."""
    found = []
    for line in journal:
        with suppress(ValueError):
            found += [json.loads(line)["inspection"]] if line.startswith(b'{"inspection"') else []
    return sorted(found, key=lambda entry: -entry["waste"])


def inspection_text(entry: Entry) -> str:
    return printable(f"{pipeline_text(entry['pipeline'])}\n\n{entry['text']}\n")


def _finding_of(entry: Entry) -> Finding:
    """With all notes. Without a line, its shader is known by its pipeline's name, or else by its module."""
    finding = Finding(**{name: entry[name] for name in _FIELDS})
    finding.notes += _context(entry)
    if (pipeline := entry.get("pipeline")) and not finding.line:
        shader = f"pipeline {pipeline['name']}" if pipeline["name"] else f"module {pipeline['module']}"
        finding.details = {**finding.details, "anchor": {"shader": shader}}
    return finding


def _is_accepted(entry: Entry, accepted: Accepted | None) -> bool:
    return accepted is not None and accepted.accepts(_finding_of(entry))


def sifted(entries: Iterable[Entry], settings: Settings, accepted: Accepted | None) -> list[Entry]:
    """Those that are not accepted, of a whole run."""
    if accepted:
        own = kinds.SUMMARIES.keys() - kinds.KINDS.keys() - set(settings.ignore.split(","))
        accepted.searched([*settings.kinds(), *own])
    return [entry for entry in entries if not _is_accepted(entry, accepted)]


def write_reports(
    settings: Settings,
    entries: list[Entry],
    accepted: Accepted | None,
    inspected: Collection[Entry] = (),
    program: str = ".",
) -> None:
    if settings.report:
        report = {"version": REPORT_VERSION, "findings": entries, **(accepted.record() if accepted else {})}
        report |= {"inspections": inspected} if inspected else {}
        write_atomically(settings.report, json.dumps(report, indent=2).encode() + b"\n")
    if settings.sarif:
        from spirula.checker.sarif import write_sarif

        write_sarif(settings.sarif, map(_finding_of, entries), program)


def text_of(entry: Entry) -> str:
    return str(_finding_of(entry))


def texts_of(entries: Iterable[Entry]) -> Iterator[str]:
    """Place by place. A fault in a shader may recur in a hundred of its pipelines, of which a few are enough."""
    by_place: dict[str, list[Entry]] = {}
    for entry in entries:
        module, site = entry.get("pipeline", {}).get("module"), entry["details"].get("site") or entry["message"]
        place = (entry["file"], entry["line"], entry["details"].get("variable")) if entry["line"] else (module, site)
        by_place.setdefault(_key((entry["kind"], place)), []).append(entry)
    for alike in by_place.values():
        yield from map(text_of, alike[:_SHOWN_AT_ONE_PLACE])
        if more := alike[_SHOWN_AT_ONE_PLACE:]:
            yield f"... and {len(more):,} more at that place; --report lists them all"


def _context(entry: Entry) -> list[str]:
    lines = []
    if pipeline := entry.get("pipeline"):
        lines.append(f"  in {pipeline_text(pipeline)}")
    if dispatch := entry.get("dispatch"):
        labels = "".join(f", under {label!r}" for label in dispatch["labels"])
        groups = f", of {'x'.join(map(str, dispatch['groups']))} workgroups" if dispatch["groups"] else ""
        lines.append(f"  first at dispatch {dispatch['number']}{groups}{labels}")
    if capture := entry.get("capture"):
        lines.append(f"  to repeat it: spirula check {shlex.quote(capture)}")
    return lines


def pipeline_text(pipeline: Entry) -> str:
    constants = [f"{each['name'] or each['id']}={json.dumps(each['value'])}" for each in pipeline["constants"]]
    constants[_LISTED_CONSTANTS:] = ["..."] if constants[_LISTED_CONSTANTS:] else []
    name = f"{pipeline['name']!r} " if pipeline["name"] else ""
    facts = [f"module {pipeline['module']}", f"entry {pipeline['entry']}", f"subgroup size {pipeline['subgroup_size']}"]
    return f"pipeline {name}({', '.join(facts)})" + (f" with {' '.join(constants)}" if constants else "")
