"""A change to a file that is the user's own: whole or not at all, and with the old one kept."""

import codecs
import itertools
import os
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path

from gateway.core.errors import ConfigError


def rewrite(file: Path, edit: Callable[[str], str]) -> str:
    """`edit` sees text with plain line ends and no BOM, and the file keeps its own. Gives a line for the user."""
    try:
        old = file.read_bytes() if file.exists() else None
        text = (old or b"").decode("utf-8-sig")
        plain = text.replace("\r\n", "\n")
        if (edited := edit(plain)) == plain:
            return f"{file} has these settings already."
        new = (edited.replace("\n", "\r\n") if "\r\n" in text else edited).encode()
        # A link into the user's dotfiles stays a link.
        real = file.resolve()
        if old is None:
            real.parent.mkdir(parents=True, exist_ok=True)
            _replace(real, new, 0o600)
            return f"Wrote {file}."
        mode = stat.S_IMODE(real.stat().st_mode)
        if not mode & stat.S_IWUSR:
            raise ValueError("it is read-only")
        backups = (file.with_name(f"{file.name}.bak{number or ''}") for number in itertools.count())
        backup = next(path for path in backups if not os.path.lexists(path))
        _replace(backup, old, mode)
        _replace(real, codecs.BOM_UTF8 + new if old.startswith(codecs.BOM_UTF8) else new, mode)
    except UnicodeDecodeError:
        why = "it is not UTF-8 text"
    except ValueError as error:
        why = str(error)
    except OSError as error:
        why = str(error.strerror)
    else:
        return f"Wrote {file}. The old one is {backup}."
    raise ConfigError(f"{file} is unchanged: {why}. Mend that, or leave out --write and paste the lines yourself.")


def _replace(file: Path, content: bytes, mode: int) -> None:
    handle, draft = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with open(handle, "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(handle)
        os.chmod(draft, mode)
        os.replace(draft, file)
    finally:
        Path(draft).unlink(missing_ok=True)
