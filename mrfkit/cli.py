"""The command line. Commands import what they need, so that `--help` is quick."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from mrfkit.files import Picture


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (ValueError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands)
@click.version_option(package_name="mrfkit")
def main() -> None:
    """Restore and segment noisy images with Markov random fields."""


def _file_command(function: Callable[..., None]) -> click.Command:
    for decorate in (
        click.option("--overwrite", is_flag=True, help="Replace OUT if it exists."),
        click.option(
            "--axes", help="Name the file's axes, such as zyx for pages that form a volume."
        ),
        click.option("--sigma", type=float, help="The Gaussian noise's deviation, if it is known."),
        click.argument("target", metavar="OUT", type=click.Path(dir_okay=False, path_type=Path)),
        click.argument(
            "source", metavar="IN", type=click.Path(True, dir_okay=False, path_type=Path)
        ),
    ):
        function = decorate(function)
    return main.command()(function)


def _open(source: Path, axes: str | None, sigma: float | None) -> tuple["Picture", dict[str, Any]]:
    """Read a file, and give the estimator's parameters that both commands share."""
    from mrfkit import files
    from mrfkit.likelihoods import Gaussian

    picture = files.read(source)
    if axes is not None and len(axes) != len(picture.axes):
        raise ValueError(
            f"--axes {axes} does not fit {source}, whose shape is {picture.values.shape}."
        )
    picture = replace(picture, axes=(axes or picture.axes).lower())
    return picture, {"axes": picture.axes, "likelihood": None if sigma is None else Gaussian(sigma)}


def _report(model: Any, target: Path) -> None:
    import numpy as np

    def show(value: Any) -> str:
        if not hasattr(value, "get_params"):
            return np.array2string(
                np.asarray(value), separator=", ", formatter={"float": "{:.4g}".format}
            )
        params = value.get_params(deep=False).items()
        brief = (
            f"{k}={show(v)}"
            for k, v in params
            if v is not None and np.size(v) <= 12 and np.ndim(v) < 2
        )
        return f"{type(value).__name__}({', '.join(brief)})"

    for name in ("levels", "likelihood", "prior", "solver"):
        if hasattr(model, f"{name}_"):
            click.echo(f"{name}: {show(getattr(model, f'{name}_')).replace(chr(10), '')}")
    click.echo(f"wrote {target}")


@_file_command
def restore(
    source: Path, target: Path, sigma: float | None, axes: str | None, overwrite: bool
) -> None:
    """Remove noise from IN, a PNG, JPEG or TIFF file, and write OUT."""
    from mrfkit import Restorer, files

    picture, params = _open(source, axes, sigma)
    files.check_writable(target, picture, overwrite)
    model = Restorer(**params)
    files.write(target, picture.restored(model.fit_transform(picture.masked())))
    _report(model, target)


@_file_command
@click.option("--classes", type=click.IntRange(2), default=2, show_default=True, help="How many.")
@click.option("--beta", type=float, help="The strength of a Potts prior. Tuned by default.")
def segment(
    source: Path,
    target: Path,
    sigma: float | None,
    axes: str | None,
    overwrite: bool,
    classes: int,
    beta: float | None,
) -> None:
    """Label the pixels of IN, a PNG, JPEG or TIFF file, and write OUT.

    A TIFF holds the labels 0, 1, ... from dark to bright. A PNG spreads them from black to white.
    """
    import numpy as np

    from mrfkit import Segmenter, files
    from mrfkit.priors import Potts

    picture, params = _open(source, axes, sigma)
    shape = [n for n, axis in zip(picture.values.shape, picture.axes, strict=False) if axis != "c"]
    files.check_writable(
        target, picture.labelled(np.zeros(shape, np.int8), classes, target), overwrite
    )
    model = Segmenter(None if beta is None else Potts(beta), n_classes=classes, **params)
    files.write(target, picture.labelled(model.fit_transform(picture.masked()), classes, target))
    _report(model, target)


@main.command()
@click.argument("target", metavar="[OUT]", required=False, type=click.Path(path_type=Path))
def demo(target: Path | None) -> None:
    """Restore and segment a drawn picture, and save before and after (mrfkit-demo.png)."""
    from mrfkit import files
    from mrfkit.demo import demonstrate

    names = (Path(f"mrfkit-demo{f'-{i}' if i > 1 else ''}.png") for i in count(1))
    target = target or next(name for name in names if not name.exists())
    panels, report = demonstrate()
    files.check_writable(target, files.Picture(panels, "yx"), overwrite=False)
    files.write(target, files.Picture(panels, "yx"))
    click.echo("\n".join([*report, f"wrote {target}"]))
