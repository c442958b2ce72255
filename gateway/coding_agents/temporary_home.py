"""A home folder for one run of an agent. It has its own settings file, and links to the rest of the real home."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gateway.core.errors import ConfigError


@contextmanager
def temporary_home(real_home: Path, settings_file: Path, settings: str, folders: Sequence[str]) -> Iterator[Path]:
    """`settings_file` is relative, such as `.agent/settings.json`. `folders` are created beside it in the real home.

    What the agent saves beside the settings file is copied to the real home at the end. The settings file is not.
    """
    with tempfile.TemporaryDirectory(prefix="gateway-home-") as name:
        home = Path(name)
        real_folder, folder = real_home / settings_file.parent, home / settings_file.parent
        try:
            for each in folders:
                (real_folder / each).mkdir(parents=True, exist_ok=True)
            folder.mkdir()
            (home / settings_file).write_text(settings, encoding="utf-8")
            _link_entries(real_home, home)
            _link_entries(real_folder, folder)
        except OSError as error:
            raise ConfigError(f"A temporary home cannot be made: {error}. Use `gateway setup` instead.") from None
        try:
            yield home
        finally:
            _copy_entries_except_links(folder, real_folder, settings_file.name)


def _link_entries(source: Path, destination: Path) -> None:
    for entry in source.iterdir():
        if not (link := destination / entry.name).exists():
            link.symlink_to(entry, target_is_directory=entry.is_dir())


def _copy_entries_except_links(source: Path, destination: Path, except_name: str) -> None:
    """An agent that saves a file by renaming a new one has replaced the link, so the real file is still the old one."""
    try:
        for entry in source.iterdir():
            if entry.is_symlink() or entry.name.startswith(except_name):
                continue
            if entry.is_dir():
                shutil.copytree(entry, destination / entry.name, symlinks=True, dirs_exist_ok=True)
            else:
                shutil.copy2(entry, destination / entry.name)
    except OSError as error:
        raise ConfigError(f"The agent's new files cannot be saved in {destination}: {error}.") from None
