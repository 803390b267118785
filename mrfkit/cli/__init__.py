"""The command line. Commands import what they need, so that `--help` is quick."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import click

_PLOTS = ("comparison", "uncertainty", "history", "beta", "residuals")
# A hang-up does not exist on Windows.
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def _path(text: str) -> Path:
    # A shell leaves ~ alone in quotes and after "=". Path's own method fails on an unknown user.
    return Path(os.path.expanduser(text))  # noqa: PTH111


def _end(*_: object) -> None:
    """Clean up as Ctrl-C does. A hang-up often comes twice, and must not cut that short."""
    for number in _ENDINGS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        for number in _ENDINGS if threading.current_thread() is threading.main_thread() else ():
            ctx.call_on_close(partial(signal.signal, number, before := signal.getsignal(number)))
            if before != signal.SIG_IGN:  # As under nohup.
                signal.signal(number, _end)
        try:
            return super().invoke(ctx)
        except (ValueError, OSError, ModuleNotFoundError) as error:
            raise click.ClickException(click.format_filename(str(error))) from error


@click.group(cls=_Commands)
@click.version_option(package_name="mrfkit")
def main() -> None:
    """Restore and segment noisy images with Markov random fields."""


def _file_command(function: Callable[..., None]) -> click.Command:
    option = click.option
    shared = (
        click.argument("sources", metavar="IN...", nargs=-1, required=True, type=_path),
        click.argument("target", metavar="OUT", type=_path),
        option("--overwrite", is_flag=True, help="Replace outputs that exist."),
        option("--suffix", help="The format of the outputs, if OUT is a folder: .tif, .nc, ..."),
        option("--variable", "variables", multiple=True, help="Work on this variable only."),
        option("--axes", help="Name the file's axes, such as zyx for pages that form a volume."),
        option("--spacing", help="The pixel size along each axis of space, such as 2,1,1um."),
        option("--nodata", type=float, help="A stored value that means no data."),
        option(
            "--mask",
            type=_path,
            metavar="FILE",
            help="An image that is zero where there is no data.",
        ),
        option("--fill-missing", is_flag=True, help="Infer the pixels that have no data."),
        option("--sigma", type=float, help="The Gaussian noise's deviation, if it is known."),
        option("--psf", help="The blur: a Gaussian's deviations in pixels, or a kernel's file."),
        option("--psf-bead", type=_path, metavar="FILE", help="Measure the blur on one bead."),
        option("--prior", help="Such as Potts or 'Potts(beta=1)', or the file of a saved prior."),
        option("--likelihood", help="Such as Cauchy or 'StudentT(df=3)'."),
        option("--solver", help="Such as GraphCut or 'RecursiveFilter(scans=8)'."),
        option("--stopping", help="Such as 'FixedIterations(50)'."),
        option("--tuning", help="Such as BetaLadder."),
        option(
            "--set",
            "settings",
            metavar="NAME=VALUE",
            multiple=True,
            help="Any parameter, such as prior.beta=0.5.",
        ),
        option("--jobs", type=click.IntRange(1), help="Threads. Every core by default."),
        option("--cluster", help="A Dask scheduler's address, or a number of local processes."),
        option("--max-size", type=click.IntRange(1), help="Accept files of up to so many values."),
        option("--json", "as_json", is_flag=True, help="Report as JSON, a line for each file."),
        option("--plot", type=_path, metavar="FILE", help="Save a figure: .png, .pdf or .svg."),
        option("--plot-kind", type=click.Choice(_PLOTS), default=_PLOTS[0], show_default=True),
    )
    for decorate in reversed(shared):
        function = decorate(function)
    return main.command()(function)


@_file_command
def restore(**options: Any) -> None:
    """Remove noise and any given blur from IN, and write OUT.

    Files are PNG, JPEG, TIFF, GeoTIFF, NIfTI, NetCDF, Zarr or .npy. With several, OUT is a folder.
    """
    from mrfkit import Restorer
    from mrfkit.cli.batch import run

    sys.exit(run(Restorer(), options))


@_file_command
@click.option("--classes", type=click.IntRange(2), help="How many.  [default: 2]")
@click.option("--beta", type=float, help="The strength of a Potts prior. Tuned by default.")
def segment(classes: int | None, beta: float | None, **options: Any) -> None:
    """Label the pixels of IN, and write OUT.

    Labels are 0, 1, ... from dark to bright, and -1 for no data. A PNG spreads them from black to
    white. Files are as for restore.
    """
    from mrfkit import Segmenter
    from mrfkit.cli.batch import run

    options["settings"] += () if beta is None else (f"prior.beta={beta}",)
    sys.exit(run(Segmenter(n_classes=classes), options))


@main.command()
@click.argument("target", metavar="[OUT]", required=False, type=_path)
def demo(target: Path | None) -> None:
    """Restore and segment a drawn picture, and save before and after (mrfkit-demo.png)."""
    from mrfkit import files
    from mrfkit.cli import plan, report
    from mrfkit.cli.demo import demonstrate

    names = (Path(f"mrfkit-demo{f'-{i}' if i > 1 else ''}.png") for i in count(1))
    target = target or next(name for name in names if not os.path.lexists(name))
    plan.check_new(target)
    panels, lines = demonstrate()
    files.check_writable(target, pictures := [files.Picture(panels, "yx")])
    files.write(target, pictures)
    report.tell("\n".join([*lines, f"wrote {target}"]))
