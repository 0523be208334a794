"""Tells from its words whether a text is a report, an addendum or a notice."""

import re

from cbir_core.text.reading import Lexicon
from cbir_core.text.reading.report import read_sentences

_MOST_JUDGED = 4000
"""The characters of a note that tell whether it is a report."""
_LINK = r"(?:\b(?:https?|ftp|file)://|\bwww\.|\\\\)\S+"
_UID = r"(?:urn:oid:)?\b[012](?:\.\d+){4,}"
_POINTER_LINE = re.compile(
    rf"^[ \t]*(?:(?:\w+ ){{0,3}}(?:link|url|uid|images?|viewer|study|report) ?[:=] ?)?"
    rf"(?:{_LINK}|{_UID})[ \t]*(?:\n|\Z)",
    re.I | re.M,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?=\s)|(?=\n[A-Z\n])")
_THING = r"(?:report|result|document|pdf|file|images?|study|befund|compte.rendu|informe)s?"
_NOTICE = re.compile(
    rf"^\W*(?!.*\b(?:prior|previous|compar))(?:\w+\W){{0,5}}{_THING}\b[^.,;]{{0,60}}"
    r"\b(?:attached(?! (?!to this|(?:for|as|in|with|and|please|below|here\w*)\b)\w)"
    r"|enclosed|to follow|will follow"
    r"|(?:is|are) (?:pending|ready)|(?:can|may) be (?:viewed|found|accessed|opened)"
    r"|available(?= (?:at|in|on|via|from|here|online|for view|to view)|\W*$)"
    r"|im anhang|anbei|ci-joint|pièce jointe|adjunto)"
    r"|(?:^\W*|\bplease |\bbitte )(?:see|refer to|find|view|open|siehe|voir|ver) (?:\w+ ){0,3}"
    r"(?:attach|enclos|anhang|anlage|pièce jointe|adjunto|pacs|(?:pdf|document|report)\W*$)"
    rf"|^\W*(?:attached|enclosed) (?:is|are|you will|please|{_THING})\b"
    rf"|^\W*{_THING} (?:pending|ready)\W*$"
    r"|\bthis (?:message|e-?mail|transmission|fax|notification)\b|\bintended recipient"
    r"|\bconfidential|\b(?:received?|reached)\b.{0,40}\b(?:in error|by mistake)"
    r"|\bclick (?:here|on|the)\b|\b(?:this|following) link\b|\blink below\b|\bdo not reply"
    rf"|\b(?:view|viewer|images?|link|portal|pacs|report|study)\b.{{0,40}}(?:{_LINK}|{_UID})",
    re.I | re.S,
)
_SECTION = re.compile(
    r"(?:^|(?<=\. ))[^\w\n]{0,8}(?:findings?|impressions?|conclusions?|opinion|befund|beurteilung"
    r"|résultats?|hallazgos|conclusi[oó]n|impresi[oó]n)[ \t]*(?::|$)",
    re.I | re.M,
)
_ADDENDUM = re.compile(
    r"^[^\w\n]{0,80}(?:(?:begin|start)(?: of)? |report |final |this is an |\w+ )?"
    r"(?:addend(?:um|a|ed)|supplementary report|nachtrag|nachbefund|zusatzbefund|additif|adenda)"
    r"\b(?!\W*(?:none|nil|n/a)\W*$)",
    re.I | re.M,
)
_WHOLE_REPORT = re.compile(
    r"^[^\w\n]{0,80}(?:original|corrected|revised|amended) report[^\w\n.]*(?::|$)"
    r"|\b(?:replaces|supersedes) (?:the|all|any) (?:\w+ )?(?:report|version)",
    re.I | re.M,
)
_FINDING = re.compile(
    r"diagnos[ei]|diagnostic\b(?! imag)|finding|impres+i[oó]n|conclusi[oó]n|assessment|befund"
    r"|\b(?:\w?dx|diag|imp|gdt|icd\w*|report|results?|(?:bi|li|pi|ti|lung)-?rads)\b"
    r"|\b(?:29308-4|59776-5|18782-3|19005-8|55110-1|52797-8|18748-4|12107[0-367]"
    r"|404684003|439401001|282291009)\b",
    re.I,
)
_NO_FINDING = re.compile(
    r"reason|indication|histor|admi[st]|referr|clinical (?!finding)|prior|previous|pre-?op|working"
    r"|provisional|differential|suspect|verdacht|rule.?out|exclu|famil|order|billing|allerg"
    r"|pregnan|smok|consent|risk|author|templat|notif|test result"
    r"|\b(?:status|type|site|laterality|priority|flag|method|language|communicat\w+)\b",
    re.I,
)
_BACKGROUND = re.compile(
    r"(?:clinical |patient |relevant )?(?:reason(?: for \w+)?|indications?|history|allerg\w+"
    r"|pregnancy status|comparison|technique|tech\w* (?:notes?|comments?)|disclaimer|notice)",
    re.I,
)
_ADMINISTRATIVE = re.compile(
    r"\b(?:(?:tele)?phoned|called|faxed|e?mailed|sent|cop(?:y|ied)|printed|notified|informed"
    r"|communicated|discussed|acknowledged|signed|bill(?:ed|ing)|insurance|(?:re)?scheduled"
    r"|booked|appointment|expedite)\b",
    re.I,
)


def without_pointers(text: str) -> str:
    """Return the text without the lines that only give a link or a UID."""
    return _POINTER_LINE.sub("", text).strip()


def without_notices(text: str) -> str:
    """Return the text without the sentences that point to the report or speak of the message."""
    sentences = _SENTENCE_END.split(text)
    return "".join(each for each in sentences if len(each) > 500 or not _is_notice(each)).strip()


def says_something(text: str) -> bool:
    """Tell whether the text has more than headings, links and notices."""
    rest = (re.sub(r"(?m)^[^:\n]{0,60}:\s*$", "", each) for each in _SENTENCE_END.split(text))
    return any(re.search(r"\w", s) and (len(s) > 500 or not _is_notice(s)) for s in rest)


def clinical_sentences(text: str) -> list[str]:
    """Return the sentences that name a finding or a part of the body, or give a verdict."""
    lexicon = Lexicon.shipped()
    telling = lexicon.sites | lexicon.verdicts["normal"] | lexicon.verdicts["abnormal"]
    return [
        text[sentence.start : sentence.end]
        for sentence, terms, mentions, _ in read_sentences(text[:_MOST_JUDGED], lexicon)
        if mentions or any(term.text in telling for term in terms)
    ]


def is_administrative(sentence: str) -> bool:
    """Tell whether a sentence says what was done with a report or an order."""
    return bool(_ADMINISTRATIVE.search(sentence))


def has_sections(text: str) -> bool:
    """Tell whether the text has the heading of a report's findings or conclusion."""
    return bool(_SECTION.search(text))


def is_addendum(text: str) -> bool:
    """Tell whether the text opens as an addendum, and does not go on to a whole report."""
    if not (found := _ADDENDUM.search(text[:500])) or _WHOLE_REPORT.search(text):
        return False
    letterhead = text[: found.start()]
    return not has_sections(letterhead) and not re.search(r"(?m)\w\.\s*$", letterhead)


def names_a_finding(name: str, *, is_the_examination: bool = False) -> bool:
    """Tell from an observation's code and name whether its value is a finding or diagnosis."""
    name = name.replace("_", " ")
    return is_the_examination or bool(_FINDING.search(name) and not _NO_FINDING.search(name))


def is_background(heading: str) -> bool:
    """Tell whether a section of this name makes no report by itself."""
    return bool(_BACKGROUND.fullmatch(heading))


def _is_notice(sentence: str) -> bool:
    return bool(_NOTICE.search(sentence) or _POINTER_LINE.fullmatch(sentence.strip()))
