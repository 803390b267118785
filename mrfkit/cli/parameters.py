"""From options to an estimator's parameters. Text is parsed, and never run."""

import ast
import os
import re
from inspect import isabstract, isclass
from pathlib import Path
from typing import Any

from mrfkit import criteria, likelihoods, priors, solvers
from mrfkit.cli import blur
from mrfkit.containers.units import metres
from mrfkit.core.component import Component
from mrfkit.estimators.defaults import KINDS

_COMPONENTS = {
    name.lower(): kind
    for module in (priors, likelihoods, solvers, criteria)
    for name in module.__all__
    if isclass(kind := getattr(module, name))
    and issubclass(kind, Component)
    and not isabstract(kind)
}
_WORDS = (
    {"none": None}
    | dict.fromkeys(("true", "yes", "on"), True)
    | dict.fromkeys(("false", "no", "off"), False)
)


def configure(model: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Set the parameters that the options give, and refuse a model that cannot be.

    Return the options, with the axes and the spacing however they were given.
    """
    params = {name: _component(name, options[name]) for name in KINDS if options[name]}
    params |= {
        "fill_missing": options["fill_missing"],
        "n_jobs": options["jobs"],
        "axes": options["axes"],
    }
    sizes, unit, *_ = *re.split(r"([^\W\d]+)$", options["spacing"] or ""), ""
    if unit and not metres(unit):
        raise ValueError(f"--spacing may end in a length, as in 2,1,1um, but not in {unit!r}.")
    if options["spacing"]:
        params["spacing"] = parsed(sizes)
    if options["sigma"] is not None:
        if "likelihood" in params:
            raise ValueError("--sigma means Gaussian noise. Give another likelihood its own scale.")
        params["likelihood"] = likelihoods.Gaussian(options["sigma"])
    kernel = blur.read(options)
    if kernel or options["psf"]:
        # Each file's own axes say how to turn a kernel. Until then a number stands in.
        params["psf"] = 1.0 if kernel else blur.deviations(options["psf"])
    for setting in options["settings"]:
        name, is_pair, text = setting.partition("=")
        if not is_pair:
            raise ValueError(f"--set takes NAME=VALUE, got {setting!r}.")
        params[name.strip().replace(".", "__")] = parsed(text)
    try:
        model.set_params(**params).components()
    except (TypeError, AttributeError) as error:
        raise ValueError(f"These parameters do not fit: {error}") from error
    return options | {"axes": model.axes, "spacing": model.spacing, "unit": unit, "kernel": kernel}


def saved_prior(text: str | None) -> Path | None:
    """Give the file that `--prior` names, if it names one."""
    if not text:
        return None
    path = Path(os.path.expanduser(text))  # noqa: PTH111
    return path if text.lower().endswith(".npz") or ("(" not in text and path.is_file()) else None


def parsed(text: str) -> Any:
    """Read a literal or a component, such as `NSHP(innovation=Cauchy(2))`. A bare word is text."""
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except SyntaxError:
        if "(" not in text:
            return text
        raise ValueError(f"Cannot understand {text!r}.") from None
    try:
        return _value(tree)
    except TypeError as error:
        raise ValueError(f"Cannot understand {text!r}: {error}") from error


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Name):
        word = node.id
        kind = _COMPONENTS.get(word.lower())
        return kind() if kind else _WORDS.get(word.lower(), word)
    if not isinstance(node, ast.Call):
        try:
            return ast.literal_eval(node)
        except ValueError:
            raise TypeError(f"{ast.unparse(node)} is not a plain value.") from None
    if (kind := _COMPONENTS.get(ast.unparse(node.func).lower())) is None:
        raise TypeError(f"there is no component {ast.unparse(node.func)}.")
    return kind(*map(_value, node.args), **{str(k.arg): _value(k.value) for k in node.keywords})


def _component(role: str, text: str) -> Any:
    if role == "prior" and (path := saved_prior(text)):
        return priors.Experts.load(path)
    if not isinstance(component := parsed(text), KINDS[role]):
        names = [
            k.__name__
            for k in _COMPONENTS.values()
            if issubclass(k, KINDS[role]) and k is not KINDS[role]
        ]
        raise ValueError(f"--{role} must be one of {', '.join(names)}; got {text!r}.")
    return component
