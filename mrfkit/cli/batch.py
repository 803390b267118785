"""One command over many files: a bad one is reported, and the rest go on."""

import json
import logging
import warnings
from functools import partial
from typing import Any

import click

from mrfkit.cli import blur, report
from mrfkit.cli.job import Job
from mrfkit.cli.parameters import configure, saved_prior
from mrfkit.cli.plan import Plan, Task
from mrfkit.cli.workers import workers


def run(model: Any, options: dict[str, Any]) -> int:
    """Apply copies of the model to each file, and return the exit status."""
    # libpng remarks on every interlaced file.
    logging.getLogger("imagecodecs").setLevel(logging.ERROR)
    options = configure(model, options)
    others = options["mask"], saved_prior(options["prior"]), blur.file_of(options)
    plan = Plan.of(
        options["sources"],
        options["target"],
        [path for path in others if path],
        is_labels=hasattr(model, "predict"),
        **{name: options[name] for name in ("suffix", "plot", "overwrite")},
    )
    is_needed = plan.folder and not plan.folder.exists() and not all(t.refusal for t in plan.tasks)
    if new_folder := is_needed and plan.folder:
        new_folder.mkdir()
    outcomes: dict[Any, dict[str, Any]] = {}
    try:
        with workers(options["cluster"], options["jobs"]) as pool:
            for task in plan.tasks:
                outcome = outcomes.get(task.done_with) or _attempt(Job(model, options, pool), task)
                outcomes[task.source] = outcome
                _show({"input": str(task.source)} | outcome, options["as_json"], task.done_with)
    finally:
        if new_folder and not any(new_folder.iterdir()):
            new_folder.rmdir()
    return int(any("error" in outcome for outcome in outcomes.values()))


def _attempt(job: Job, task: Task) -> dict[str, Any]:
    # Whatever one file does, the others are owed their turn.
    try:
        if task.refusal:
            raise task.refusal
        with warnings.catch_warnings():
            warnings.showwarning = partial(_show_warning, task)
            return {"output": str(task.target), "fits": job.run(task)}
    except Exception as error:
        return {"error": str(error) or type(error).__name__}


def _show_warning(task: Task, message: Any, *where: Any, **more: Any) -> None:
    report.tell(f"Warning: {task.source}: {message}", err=True)


def _show(outcome: dict[str, Any], as_json: bool, done_with: Any) -> None:
    if "error" in outcome:
        report.tell(f"Error: {outcome['input']}: {outcome['error']}", err=True)
    if as_json:
        click.echo(json.dumps(outcome))
    elif "output" in outcome and done_with:
        report.tell(f"{outcome['input']} was read with {done_with}, and is in {outcome['output']}")
    elif "output" in outcome:
        lines = [line for fit in outcome["fits"] for line in report.as_text(fit)]
        report.tell("\n".join([*lines, f"wrote {outcome['output']}"]))
