"""Finds the words of a FHIR DiagnosticReport, wherever its sender put them."""

import re
from collections.abc import Callable, Iterator, Sequence
from email.message import Message

from cbir_core.text import formats
from cbir_core.text.messages import wording
from cbir_core.text.messages.fhir import (
    MOST_NESTING,
    BadResource,
    DiagnosticReport,
    Resource,
    concept_name,
    few,
)

Read = Callable[[str | bytes, str | None], str]
"""Gives the plain text of a text or a file, which may come with a charset."""

_FORMS = "text/plain", "html", "xml", "rtf", "pdf", ""
"""A report's presented forms say the same, so the plainest is read."""


def report_text(report: DiagnosticReport, read: Read) -> str:
    """Return the text of the first place that holds a report. Its conclusion is not part of it."""
    places = _presented, _composed, _observed, _narrated
    texts = (wording.without_pointers(t) for place in places for t in place(report, read))
    return next(filter(wording.says_something, texts), "")


def _presented(report: DiagnosticReport, read: Read) -> Iterator[str]:
    by_kind: dict[str, list[tuple[str, str | None]]] = {kind: [] for kind in _FORMS}
    for form in few(report.resource.get("presentedForm", [])):
        binary = report.resolve({"reference": form.get("url", "")})
        header = Message()
        header["Content-Type"] = form.get("contentType") or binary.get("contentType", "")
        if (data := form.get("data") or binary.get("data")) and (
            header.get_content_maintype() in ("text", "application")
        ):
            if not isinstance(data, str):
                raise BadResource("Its document is not in base64")
            kind = next(kind for kind in _FORMS if kind in header.get_content_type())
            by_kind[kind].append((data, header.get_content_charset()))
    for kind, forms in by_kind.items():
        decode = formats.pdf_from_base64 if kind == "pdf" else formats.from_base64
        yield "\n\n".join(read(decode(data), charset) for data, charset in forms)


def _composed(report: DiagnosticReport, read: Read) -> Iterator[str]:
    def html(sections: Sequence[Resource], depth: int) -> Iterator[str]:
        if sections and depth > MOST_NESTING:
            raise BadResource(f"Sections may be nested {MOST_NESTING} deep")
        for section in few(sections):
            if title := section.get("title") or concept_name(section.get("code", {})):
                yield f"<p>{title.replace('<', '&lt;').rstrip(': ')}:</p>"
            if section.get("text", {}).get("status") != "empty":
                yield section.get("text", {}).get("div", "")
            yield from html(section.get("section", []), depth + 1)

    if page := "".join(html(report.composition.get("section", []), 1)):
        yield read(page, None)


def _observed(report: DiagnosticReport, read: Read) -> Iterator[str]:
    lines, has_result = [], False
    for observation in report.observations:
        name = concept_name(observation.get("code", {}))
        notes = [note.get("text", "") for note in few(observation.get("note", []))]
        said = "\n".join(filter(None, [observation.get("valueString"), *notes]))
        if said := wording.without_pointers(read(said, None)):
            has_result |= not wording.is_background(name) and wording.says_something(said)
            is_named = not name or said.lower().startswith(name.lower())
            lines.append(said if is_named else f"{name}: {said}")
    if has_result:
        yield "\n".join(lines)


def _narrated(report: DiagnosticReport, read: Read) -> Iterator[str]:
    """A generated narrative often only lists the resource's elements, and is then no report."""
    narrative = report.resource.get("text", {})
    if narrative.get("status") == "empty" or not narrative.get("div"):
        return
    text = read(narrative["div"], None)
    if re.match(r"(?i)\W*(generated narrative|no human.readable)", text):
        return
    if narrative.get("status") == "generated" or report.resource.get("presentedForm"):
        is_elsewhere = report.resource.get("presentedForm") or report.resource.get("conclusion")
        is_prose = re.search(r"(?m)^[^:\n]+\.$", text)
        if not wording.has_sections(text) and (is_elsewhere or not is_prose):
            return
    yield text
