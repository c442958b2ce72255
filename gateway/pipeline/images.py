"""Converts an image to a type that every route accepts. It is slow, so it runs outside the event loop."""

import io

from PIL import Image, ImageOps

from gateway.core.settings import MEGABYTE

MAX_PIXELS = 25_000_000
_MAX_PNG = 3 * MEGABYTE  # A photo is about ten times larger as a PNG, and could exceed a route's size limit.


def convert(data: bytes) -> tuple[str, bytes]:
    """Returns the new MIME type and bytes. Raises `ValueError` with the reason if the image cannot be converted."""
    try:
        # The data is untrusted, so only these decoders may read it, whatever its declared type.
        with Image.open(io.BytesIO(data), formats=("WEBP", "GIF", "BMP", "TIFF", "PNG", "JPEG")) as opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            has_more_frames = getattr(opened, "is_animated", False)
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I;16"):
                # Pillow does not scale 16-bit grey values. It clips them, which makes a scan all white.
                image = image.convert("I").point(lambda value: value / 256)
            image = image.convert("RGBA" if opened.has_transparency_data else "RGB")
    except Image.DecompressionBombError:
        raise ValueError(f"it has more than {MAX_PIXELS // 10**6} million pixels") from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise ValueError("it is damaged, or is not of its declared type") from None
    if has_more_frames:
        raise ValueError(
            "it has several pages or frames, and only the first would be sent. Send each as a separate image"
        )
    png = _encode_image(image, "PNG", compress_level=3)
    if len(png) <= _MAX_PNG:
        return "image/png", png
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image if image.mode == "RGBA" else None)
    return "image/jpeg", _encode_image(flat, "JPEG", quality=90)


def _encode_image(image: Image.Image, image_format: str, **options: int) -> bytes:
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return file.getvalue()
