"""Coverage-guided fuzzing of our own parsers. Each target runs in its own child process, and opens no socket."""

import multiprocessing
import os
import re
import tempfile
import traceback
import zlib
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gateway"], enable_loader_override=False):
    from stress.fuzz.targets import targets

SECONDS = 120
HANG_SECONDS = 20


def run(options):
    output_folder = Path(tempfile.mkdtemp(prefix="fuzz-"))
    for name, target in targets().items():
        if not options.wants(name):
            continue
        folder = output_folder / name
        bound = f"-runs={target.quick_runs}" if options.quick else f"-max_total_time={options.seconds or SECONDS}"
        child = multiprocessing.get_context("fork").Process(
            target=_fuzz, args=(target, folder, [bound, f"-seed={options.seed}"])
        )
        child.start()
        child.join()
        log = (folder / "log").read_text(errors="replace")
        executions = re.search(r"number_of_executed_units: (\d+)", log)
        print(f"{name:22} {int(executions[1]) if executions else 0:>9,} executions")
        if child.exitcode or not executions:
            yield f"{name}: a hang, or too much memory. See {folder / 'log'}"
        for trace in sorted(folder.glob("*.trace")):
            yield f"{name}: {trace.read_text().partition(chr(10))[0]} See {trace}"


def _fuzz(target, folder, flags):
    (folder / "corpus").mkdir(parents=True)
    os.chdir(folder)
    os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT), 2)
    for number, seed in enumerate(target.seeds):
        Path("corpus", str(number)).write_bytes(seed)

    def check(data):
        try:
            target.check(data)
        except Exception as error:
            _save_failure(data, error)

    limits = [f"-timeout={HANG_SECONDS}", "-rss_limit_mb=2048", "-max_len=32768", "-print_final_stats=1"]
    atheris.Setup(["fuzz", "corpus", *limits, *flags], check, custom_mutator=target.mutate)
    atheris.Fuzz()


def _save_failure(data, error):
    """Save the shortest input for each failing line. The run continues, so that one bug does not hide the next."""
    frames = traceback.extract_tb(error.__traceback__)
    last = next(frame for frame in reversed(frames) if "site-packages" not in frame.filename)
    place = f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}."
    file = Path(f"{zlib.crc32(place.encode()):08x}.input")
    if not file.exists() or len(data) < file.stat().st_size:
        file.write_bytes(data)
        file.with_suffix(".trace").write_text(f"{place}\n{''.join(traceback.format_exception(error))}")
