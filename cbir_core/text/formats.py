"""Turns a report in HTML, CDA, RTF or PDF into plain text.

Senders often name a format wrongly or not at all, so the content tells which it is.
"""

import base64
import html
import re
from collections.abc import Callable
from typing import Any

MOST_DOCUMENT_BYTES = 16 << 20
MOST_DEPTH, MOST_TAGS = 200, 100_000
MOST_MARKUP = 2_000_000
"""Characters, not counting embedded pictures."""

ReadPdf = Callable[[bytes], str]

_PDF = b"%PDF-"
_RTF = re.compile(r"\s*\{\\rtf")
_XML = re.compile(r"\A\s*<\?xml")
_CDA = re.compile(r"<(?:\w+:)?ClinicalDocument[\s>]")
_ATTRIBUTES = r"(?:\s+[\w:-]+\s*=[^<>]{0,2000})?\s*/?>"
_BLOCK = re.compile(rf"</?(?:html|body|div|p|br|pre|table|[ou]l|h[1-6]){_ATTRIBUTES}", re.I)
_INLINE = re.compile(rf"</?(?:[abiu]|em|strong|span|font|su[bp]){_ATTRIBUTES}", re.I)
_ENTITY = re.compile(r"&(?:[A-Za-z]{2,8}|#\d{2,5}|#x[0-9A-Fa-f]{2,4});")
_IN_BASE64 = re.compile(
    r"\s*(?:data:[\w/+.-]+;base64,)?"
    r"((?:JVBER|e1xydG|PD94bW|77u/P|PENsaW5p|PGh0bW|PEhUTU|PCFET0NU|PCFkb2N0)[\w+/=\s]*+)"
)
"""Matches a PDF, RTF, XML or HTML file by its first bytes."""
_DECLARED = re.compile(rb"<(?:\?xml|meta)[^>]*?(?:encoding|charset)=[\"']?([\w-]+)", re.I)
_BINARY = re.compile(rb"[\0-\x08]")
_AS_HTML = {
    **dict.fromkeys(["paragraph", "item", "caption", "li", "table", "tr", "title"], "div"),
    **dict.fromkeys(["content", "td", "th"], "span"),
}
"""A table is read row by row, since columns side by side would interleave their sentences."""
_OBJECT_CATALOG = "121181"
"""The code of the CDA section that lists the images' UIDs (DICOM PS3.20)."""


class BadDocument(Exception):
    """Its message says why, and quotes nothing of the document."""


def is_plain(text: str) -> bool:
    """Tell whether a text is no document. A stray tag such as `<b>` does not make it one."""
    tags = _XML, _CDA, _BLOCK, _ENTITY
    return not (_RTF.match(text) or _IN_BASE64.fullmatch(text) or any(t.search(text) for t in tags))


def plain_text(content: str | bytes, read_pdf: ReadPdf, charset: str | None = None) -> str:
    """Return what a text or a file says. A picture or another binary file says nothing.

    `charset` applies to a file that does not declare its own. The caller supplies `read_pdf`,
    because a PDF parser should run where it may crash.
    """
    if isinstance(content, str) and (encoded := _IN_BASE64.fullmatch(content)):
        content = from_base64(encoded[1])
    if isinstance(content, bytes):
        if len(content) > MOST_DOCUMENT_BYTES:
            raise BadDocument(f"A document may have {MOST_DOCUMENT_BYTES >> 20} MiB")
        if _PDF in content[:1024]:
            return read_pdf(content)
        content = _decoded(content, charset)
    if _RTF.match(content):
        return _rtf_text(content)
    if _CDA.search(content):
        return _cda_text(content, read_pdf)
    if _BLOCK.search(content):
        return _rendered(_tree(content, is_xml=False))
    if _XML.match(content):
        raise BadDocument("Its XML is neither CDA nor XHTML")
    if _INLINE.search(content):
        return _rendered(_tree(content.replace("\n", "<br>"), is_xml=False))
    _limit(content)
    return _ENTITY.sub(lambda each: html.unescape(each[0]).replace("\xa0", " "), content).strip()


def from_base64(text: str) -> bytes:
    """Decode base64 that may be wrapped, unpadded, or made of pieces that are each padded."""
    pieces = re.sub(r"^data:[^,]*,", "", "".join(text.split())).split("=", MOST_TAGS)
    try:
        padded = (piece + "=" * (-len(piece) % 4) for piece in pieces if piece)
        return b"".join(base64.b64decode(piece, b"-_", validate=True) for piece in padded)
    except ValueError:
        raise BadDocument("Its document is not in base64") from None


def pdf_from_base64(text: str) -> bytes:
    """Decode a file that is said to be a PDF, so that no error page passes for the report."""
    content = from_base64(text)
    if _PDF not in content[:1024] and len(content) <= MOST_DOCUMENT_BYTES:
        raise BadDocument("The PDF is damaged")
    return content


def _decoded(content: bytes, charset: str | None) -> str:
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        charset = "utf-16"
    elif content.startswith(b"\xef\xbb\xbf"):
        charset = "utf-8-sig"
    elif content.lstrip().startswith(b"{\\rtf"):
        return content.decode("cp1252", "replace")
    elif _BINARY.search(content[:1024]) and not (charset or "").startswith("utf-16"):
        return ""
    elif (declared := _DECLARED.search(content[:1024])) and b"16" not in declared[1]:
        charset = declared[1].decode()
    elif content.startswith(b"<?xml"):
        charset = "utf-8"
    try:
        return content.decode(charset or "utf-8")
    except (LookupError, ValueError):
        raise BadDocument("Its document is not in the charset that it names, or UTF-8") from None


def _limit(text: str) -> None:
    if len(text) > MOST_MARKUP:
        raise BadDocument(f"A document may have {MOST_MARKUP:,} characters")


def _tidy(text: str) -> str:
    lines = "\n".join(" ".join(line.split()) for line in text.splitlines())
    return re.sub(r"\n{3,}", "\n\n", lines).strip()


def _rtf_text(rtf: str) -> str:
    from striprtf.striprtf import font_table_group, rtf_to_text

    # The library reads pictures slowly, and would append each link's address to its words.
    _limit(rtf := re.sub(r"(?<![\w\\'])[0-9a-fA-F]{64}[0-9a-fA-F\r\n]*|HYPERLINK", "", rtf))
    depth = 0
    for brace in re.findall(r"\\.|([{}])", rtf):
        if (depth := depth + (brace == "{") - (brace == "}")) > MOST_DEPTH:
            raise BadDocument(f"A document may be nested {MOST_DEPTH} deep")
    fonts = font_table_group(rtf)
    if depth > 0 or fonts.count("\\f") > 5000 or max(map(len, fonts.split(";"))) > 400:
        raise BadDocument("The RTF is damaged or cut off")
    try:
        text = rtf_to_text(rtf, errors="replace")
    except (LookupError, OverflowError, TypeError, ValueError):
        raise BadDocument("The RTF is damaged or cut off") from None
    return _tidy(text.replace("|", " "))  # which the library writes after each cell


def _tree(markup: str, *, is_xml: bool) -> Any:
    from lxml import etree

    if markup.count("<") > MOST_TAGS:
        raise BadDocument(f"A document may have {MOST_TAGS:,} tags")
    options = {"encoding": "utf-8", "huge_tree": True, "remove_comments": True, "remove_pis": True}
    parser = (
        etree.XMLParser(resolve_entities=False, **options)
        if is_xml
        else etree.HTMLParser(**options)
    )
    try:
        root = etree.fromstring(markup.strip().encode(errors="replace"), parser)
    except etree.LxmlError:
        root = None
    if root is None:
        raise BadDocument("Its markup is damaged, cut off or nested too deeply")
    if root.xpath(f"boolean({'/*' * (MOST_DEPTH + 1)})"):
        raise BadDocument(f"A document may be nested {MOST_DEPTH} deep")
    for element in root.iter(etree.Element):
        name = element.tag.rpartition("}")[2]
        element.tag = name if re.fullmatch(r"[A-Za-z]\w*", name, re.A) else "span"  # as Word's o:p
    return root


def _rendered(root: Any) -> str:
    from inscriptis.html_engine import Inscriptis

    for element in list(root.iter("*")):
        is_struck = element.tag in ("del", "s", "strike") or element.get("revised") == "delete"
        is_hidden = re.search(r"display:\s*none", element.get("style", ""))
        if is_struck or is_hidden or element.tag in ("head", "script", "style"):
            element.clear(keep_tail=True)
        if element.tag in ("td", "th"):
            element.tail = " "
        element.tag = _AS_HTML.get(element.tag, element.tag)
        element.attrib.clear()
    _limit("".join(root.itertext()))
    return _tidy(Inscriptis(root).get_text())


def _cda_text(xml: str, read_pdf: ReadPdf) -> str:
    """Return the sections' titles and narratives. The header names people, and is no report."""
    root = _tree(xml, is_xml=True)
    if (body := root.find(".//nonXMLBody/text")) is not None:
        content = "".join(body.itertext())
        inner = from_base64(content) if body.get("representation") == "B64" else content.encode()
        if b"ClinicalDocument" in inner[:4096]:
            raise BadDocument("A CDA document may not hold another")
        return plain_text(inner, read_pdf)
    page = root.makeelement("div")
    for section in list(root.iter("section")):
        if section.find(f"code[@code='{_OBJECT_CATALOG}']") is None:
            page.append(title := root.makeelement("p"))
            if name := (section.findtext("title") or "").strip(" :\n\t"):
                title.text = f"{name}:"
            page.extend(section.findall("text"))
    return _rendered(page)
