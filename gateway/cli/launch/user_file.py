"""Edits a user's config file atomically, and keeps a backup."""

import codecs
import itertools
import os
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path

from gateway.core.errors import ConfigError


def edit_file_with_backup(file: Path, edit: Callable[[str], str]) -> str:
    """Return a message for the user. `edit` gets LF line ends and no BOM. The file keeps its line ends and BOM."""
    try:
        old = file.read_bytes() if file.exists() else None
        text = (old or b"").decode("utf-8-sig")
        normalized = text.replace("\r\n", "\n")
        if (edited := edit(normalized)) == normalized:
            return f"{file} already has these settings."
        new = (edited.replace("\n", "\r\n") if "\r\n" in text else edited).encode()
        # Write to the target, so that a symbolic link stays a link.
        target = file.resolve()
        if old is None:
            target.parent.mkdir(parents=True, exist_ok=True)
            _write_atomically(target, new, 0o600)
            return f"Wrote {file}."
        mode = stat.S_IMODE(target.stat().st_mode)
        if not mode & stat.S_IWUSR:
            raise ValueError("it is read-only")
        backups = (file.with_name(f"{file.name}.bak{number or ''}") for number in itertools.count())
        backup = next(path for path in backups if not os.path.lexists(path))
        _write_atomically(backup, old, mode)
        _write_atomically(target, codecs.BOM_UTF8 + new if old.startswith(codecs.BOM_UTF8) else new, mode)
    except UnicodeDecodeError:
        reason = "it is not UTF-8 text"
    except ValueError as error:
        reason = str(error)
    except OSError as error:
        reason = str(error.strerror)
    else:
        return f"Wrote {file}. The backup is {backup}."
    raise ConfigError(f"{file} is unchanged: {reason}. Fix that, or leave out --write and paste the lines yourself.")


def _write_atomically(file: Path, content: bytes, mode: int) -> None:
    descriptor, temporary = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with open(descriptor, "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(descriptor)
        os.chmod(temporary, mode)
        os.replace(temporary, file)
    finally:
        Path(temporary).unlink(missing_ok=True)
