"""One command over many files: a bad one is reported, and the rest go on."""

import json
import logging
from pathlib import Path
from typing import Any

import click

from mrfkit import files
from mrfkit.cli import report
from mrfkit.cli.job import Job
from mrfkit.cli.parameters import configure
from mrfkit.cli.workers import workers


def run(model: Any, options: dict[str, Any]) -> int:
    """Apply copies of the model to each file, and return the exit status."""
    # libpng remarks on every interlaced file.
    logging.getLogger("imagecodecs").setLevel(logging.ERROR)
    configure(model, options)
    sources, target = options["sources"], options["target"]
    is_folder = _is_folder(target, len(sources))
    if options["suffix"] and not is_folder:
        raise ValueError("--suffix applies only if OUT is a folder.")
    if is_new := is_folder and not target.exists():
        target.mkdir()
    taken, status = {source.resolve(): source for source in sources}, 0
    with workers(options["cluster"], options["jobs"]) as pool:
        for source in sources:
            outcome: dict[str, Any] = {"input": str(source)}
            try:
                path = target / _name(source, options["suffix"], model) if is_folder else target
                if (owner := taken.setdefault(path.resolve(), source)) != source:
                    raise ValueError(f"Its output {path} would clash with {owner}.")
                plot = options["plot"]
                if plot and len(sources) > 1:
                    plot = plot.with_stem(f"{plot.stem}-{path.name}")
                fits = Job(model, options, pool).run(source, path, plot)
                outcome |= {"output": str(path), "fits": fits}
            except Exception as error:  # Whatever one file does, the others are owed their turn.
                outcome["error"], status = str(error) or type(error).__name__, 1
            _show(outcome, options["as_json"])
    if is_new and not any(target.iterdir()):
        target.rmdir()
    return status


def _is_folder(target: Path, count: int) -> bool:
    is_file_name = target.name.lower().endswith(files.SUFFIXES)
    if count > 1 and (is_file_name or target.is_file()):
        raise ValueError(f"With several inputs OUT must be a folder, but it is {target}.")
    return not is_file_name and (count > 1 or target.is_dir() or not target.suffix)


def _name(source: Path, suffix: str | None, model: Any) -> str:
    own = next((s for s in files.SUFFIXES if source.name.lower().endswith(s)), source.suffix)
    if not suffix and own in (".jpg", ".jpeg") and hasattr(model, "predict"):
        suffix = ".png"
    stem = source.name[: len(source.name) - len(own)]
    return f"{stem}.{suffix.lstrip('.')}" if suffix else source.name


def _show(outcome: dict[str, Any], as_json: bool) -> None:
    if "error" in outcome:
        click.echo(f"Error: {outcome['input']}: {outcome['error']}", err=True)
    if as_json:
        click.echo(json.dumps(outcome))
    elif "output" in outcome:
        lines = [line for fit in outcome["fits"] for line in report.as_text(fit)]
        click.echo("\n".join([*lines, f"wrote {outcome['output']}"]))
