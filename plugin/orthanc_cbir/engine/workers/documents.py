"""Reads the text of documents, in a decoder process."""

from collections.abc import Iterator

from cbir_core.pixels import Unreadable
from cbir_core.pixels.errors import failing_as
from cbir_core.text import formats
from orthanc_cbir.engine.orthanc.resources import Instance
from orthanc_cbir.engine.workers.decoders import Decoders
from orthanc_cbir.engine.workers.decoding import Source, stream_of
from orthanc_cbir.engine.workers.files import Files

MOST_PDF_BYTES, MOST_PAGES = formats.MOST_DOCUMENT_BYTES, 200
_SENT_AT_ONCE = 2
"""As many batches of reports as the host lets run."""


class Documents:
    """A bad document raises `PixelError`, and a crash or a hang `WorkerLost`."""

    def __init__(self, files: Files, decoders: Decoders) -> None:
        self._files, self._decoders = files, decoders
        self._for_sent = decoders.in_background(_SENT_AT_ONCE)

    def text(self, content: str | bytes, charset: str | None = None) -> str:
        """Return the plain text of a text or a file in any format that reports come in."""
        if isinstance(content, str) and formats.is_plain(content):
            return content.strip()
        return self._for_sent.run(_text, content, charset)[0]

    def encapsulated_text(self, stored: Instance) -> str:
        with self._files.fetched(stored) as source:
            return self._decoders.run(_encapsulated_text, source)[0]


def _pdf_text(pdf: bytes) -> str:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(pdf)
        if len(document) > MOST_PAGES:
            raise Unreadable(f"A PDF may have {MOST_PAGES} pages")
        text = "\n".join(page.get_textpage().get_text_bounded() for page in document)
        document.close()
    except pypdfium2.PdfiumError:
        raise Unreadable("The PDF is damaged, or locked with a password") from None
    # PDFium writes a word that was hyphenated at a line's end with a control character.
    return text.replace("\r\n", "\n").replace("\x02", "").replace("\ufffe", "").strip()


def _text(content: str | bytes, charset: str | None) -> Iterator[str]:
    with failing_as("The document is damaged"):
        try:
            text = formats.plain_text(content, _pdf_text, charset)
        except formats.BadDocument as error:
            raise Unreadable(str(error)) from None
    yield text


def _encapsulated_text(source: Source) -> Iterator[str]:
    from pydicom import dcmread

    with stream_of(source) as file:
        pdf = bytes(dcmread(file).EncapsulatedDocument)
    yield _pdf_text(pdf)
