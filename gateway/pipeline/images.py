"""Converting a picture to a type that every route takes. It is slow, so it runs off the event loop."""

import io

from PIL import Image, ImageOps

from gateway.core.settings import MEGABYTE

MAX_PIXELS = 25_000_000
_MAX_PNG = 3 * MEGABYTE  # A photograph would grow tenfold as a PNG, and pass some route's limit.


def convert(data: bytes) -> tuple[str, bytes]:
    """The type and the bytes. The text of its `ValueError` says what is wrong."""
    try:
        # Only these decoders see a stranger's bytes, whatever type the bytes claim.
        with Image.open(io.BytesIO(data), formats=("WEBP", "GIF", "BMP", "TIFF", "PNG", "JPEG")) as opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            has_more_frames = getattr(opened, "is_animated", False)
            picture = ImageOps.exif_transpose(opened)
            if picture.mode.startswith("I;16"):
                # Pillow does not scale 16-bit grey values. It clips them, which makes a scan all white.
                picture = picture.convert("I").point(lambda value: value / 256)
            picture = picture.convert("RGBA" if opened.has_transparency_data else "RGB")
    except Image.DecompressionBombError:
        raise ValueError(f"it has more than {MAX_PIXELS // 10**6} million pixels") from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise ValueError("it is damaged, or not the type that it claims") from None
    if has_more_frames:
        raise ValueError(
            "it has several pages or frames, and only the first would arrive. Send each as its own picture"
        )
    png = _saved(picture, "PNG", compress_level=3)
    if len(png) <= _MAX_PNG:
        return "image/png", png
    flat = Image.new("RGB", picture.size, "white")
    flat.paste(picture, mask=picture if picture.mode == "RGBA" else None)
    return "image/jpeg", _saved(flat, "JPEG", quality=90)


def _saved(picture: Image.Image, kind: str, **options: int) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()
