"""This program converts the file on its standard input, and prints a `Reading` as JSON.

It imports nothing of Beckon, and each library only when it is needed, so that it starts quickly.
"""

import base64
import csv
import io
import json
import math
import resource
import sys
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

ENCRYPTED = "it is protected by a password"
IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")
LOOK_LIKE_ASCII = ("hz-gb-2312", "utf-7")  # nobody saves these, and source code can be mistaken for them
TELLING_CHARS = 8000  # as for git, a file with a NUL this near its start is not text
MODELS_FORMATS = ("PNG", "JPEG", "WEBP")
# Office wraps an encrypted document in a file of its older format, as a stream of this name.
_OLD_OFFICE, _ENCRYPTED_STREAM = b"\xd0\xcf\x11\xe0", "EncryptedPackage".encode("utf-16-le")


class Unreadable(Exception):
    """The message says why, to the people in the thread."""


def text(content: bytes, notes: list[str]) -> Iterator[str]:
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(content, exclude_encodings=LOOK_LIKE_ASCII).unicode_markup or ""
    if "\0" in decoded[:TELLING_CHARS]:
        raise Unreadable("it is neither text nor a kind of document that a model can read")
    yield decoded.replace("\r\n", "\n").replace("\r", "\n")


def pdf(content: bytes, notes: list[str]) -> Iterator[str]:
    import pypdf

    reader = pypdf.PdfReader(io.BytesIO(content))
    if reader.is_encrypted and not reader.decrypt(""):  # many need a password only to be changed
        raise Unreadable(ENCRYPTED)
    blank = 0
    for number, page in enumerate(reader.pages, 1):
        words = page.extract_text().strip()
        blank += not words
        yield f"## Page {number}\n{words}\n\n"
    if blank == len(reader.pages):
        raise Unreadable("it holds no text, and scanned pages are not read")
    if blank:
        notes.append(f"no text was found on {blank} of its {len(reader.pages)} pages")


def word(content: bytes, notes: list[str]) -> Iterator[str]:
    import mammoth  # type: ignore[import-untyped]
    import markdownify

    html = mammoth.convert_to_html(io.BytesIO(content), convert_image=lambda image: []).value
    as_written: dict[str, Any] = {"escape_underscores": False, "escape_asterisks": False}
    yield markdownify.MarkdownConverter(heading_style="ATX", table_infer_header=True, **as_written).convert(html)


def sheets(content: bytes, notes: list[str]) -> Iterator[str]:
    import python_calamine

    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
    except python_calamine.PasswordError:
        raise Unreadable(ENCRYPTED) from None
    for name in book.sheet_names:
        yield f"## Sheet {name}\n"
        try:
            rows = book.get_sheet_by_name(name).to_python()
        except python_calamine.CalamineError as error:
            raise MemoryError if "Cell limit" in str(error) else error from None
        yield from _csv(rows)
        yield "\n"


def slides(content: bytes, notes: list[str]) -> Iterator[str]:
    import pptx

    for number, slide in enumerate(pptx.Presentation(io.BytesIO(content)).slides, 1):
        yield f"## Slide {number}\n"
        yield from _shapes(slide.shapes)
        if slide.has_notes_slide and (spoken := slide.notes_slide.notes_text_frame):
            yield f"Notes: {spoken.text}\n"
        yield "\n"


def _shapes(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if shape.has_text_frame:
            yield from (
                "  " * each.level + each.text.replace("\v", "\n") + "\n" for each in shape.text_frame.paragraphs
            )
        elif getattr(shape, "has_table", False):
            yield from _csv([cell.text for cell in row.cells] for row in shape.table.rows)
        elif getattr(shape, "has_chart", False):
            yield from _chart(shape.chart)
        else:
            yield from _shapes(getattr(shape, "shapes", ()))


def _chart(chart: Any) -> Iterator[str]:
    try:
        for plot in chart.plots:
            yield from _csv([["Chart", *plot.categories], *([each.name, *each.values] for each in plot.series)])
    except (ValueError, NotImplementedError):  # the library knows no 3-D, stock or surface charts
        yield "[A chart whose figures cannot be read.]\n"


def _csv(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    for row in rows:
        line = io.StringIO()
        cells = (int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row)
        csv.writer(line, lineterminator="\n").writerow(cells)
        yield line.getvalue()


def image(content: bytes, most_pixels: int, most_bytes: int) -> dict[str, str]:
    """Returns the image as it is if a model can use it so, and otherwise upright and smaller, as a JPEG."""
    from PIL import ExifTags, Image, ImageOps

    try:
        opened = Image.open(io.BytesIO(content), formats=IMAGE_FORMATS)
    except Image.DecompressionBombError:
        raise MemoryError from None
    is_small = max(opened.size) <= most_pixels and len(content) <= most_bytes
    is_upright = opened.getexif().get(ExifTags.Base.Orientation, 1) == 1
    if is_small and is_upright and opened.format in MODELS_FORMATS:
        opened.load()  # a model would refuse the whole request for one damaged image
        return {"image": base64.b64encode(content).decode(), "media_type": Image.MIME[opened.format]}
    # Only colours can be scaled smoothly, and not a palette's numbers.
    picture = opened.point(lambda grey: grey / 256) if opened.mode == "I;16" else opened  # or 16 bits turn white
    picture = picture if picture.mode in ("RGB", "RGBA", "L") else picture.convert("RGBA")
    picture.thumbnail((most_pixels, most_pixels))
    upright = ImageOps.exif_transpose(picture).convert("RGBA")
    flat = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")
    while True:
        saved = io.BytesIO()
        flat.save(saved, "JPEG", quality=80)
        if saved.tell() <= most_bytes:
            return {"image": base64.b64encode(saved.getvalue()).decode(), "media_type": "image/jpeg"}
        side = int(max(flat.size) * 0.95 * math.sqrt(most_bytes / saved.tell()))
        flat.thumbnail((side, side))


def convert(content: bytes, settings: dict[str, Any]) -> dict[str, str]:
    if not content:
        raise Unreadable("it is empty")
    if content.startswith(_OLD_OFFICE) and _ENCRYPTED_STREAM in content:
        raise Unreadable(ENCRYPTED)
    if settings["kind"] == "image":
        return image(content, settings["image_pixels"], settings["image_bytes"])
    if settings["kind"] in ("word", "sheets", "slides") and _unpacked_size(content) > settings["memory_bytes"] // 4:
        raise Unreadable(f"its text unpacks to over {settings['memory_bytes'] // 4 // 2**20} MiB")
    reader = {"text": text, "pdf": pdf, "word": word, "sheets": sheets, "slides": slides}[settings["kind"]]
    notes: list[str] = []
    written = io.StringIO()
    for piece in reader(content, notes):
        written.write(piece[: settings["characters"] - written.tell()])
        if written.tell() == settings["characters"]:
            break
    if not written.getvalue().strip():
        raise Unreadable("it holds no text")
    return {"text": written.getvalue().encode(errors="replace").decode(), "note": "; ".join(notes)}


def _unpacked_size(content: bytes) -> int:
    """Returns the size of an Office document's XML, so that one that could never be read is refused at once."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return 0
    return sum(
        each.file_size for each in zipfile.ZipFile(io.BytesIO(content)).filelist if each.filename.endswith(".xml")
    )


def main(settings: dict[str, Any]) -> dict[str, str]:
    # The limit on processor time ends it if the bot has died, and so cannot.
    most = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: int(settings["seconds"]) + 5}
    for name, limit in (most | {resource.RLIMIT_AS: settings["memory_bytes"]}).items():
        with suppress(ValueError):  # the system's own limit is lower, or, as macOS for memory, it has none
            resource.setrlimit(name, (limit, limit))
    try:
        sys.stdin.buffer.seek(0)
        return convert(sys.stdin.buffer.read(), settings)
    except Unreadable as reason:
        return {"note": str(reason)}
    except MemoryError:
        return {"note": f"reading it takes over {settings['memory_bytes'] // 2**20} MiB of memory"}
    except ImportError as missing:
        return {"note": f"the library {missing.name} cannot be loaded; install Beckon again"}
    except Exception:
        return {"note": "it is damaged, or not the kind of file that its name says"}


if __name__ == "__main__":
    json.dump(main(json.loads(sys.argv[1])), sys.stdout)
