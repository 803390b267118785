"""Finding the classes of an image: fits from a few starts, of which the shortest code wins."""

from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain

import numpy as np

from mrfkit.core.image import Image
from mrfkit.core.threads import each
from mrfkit.estimators.classes.drift import Fit, best_of
from mrfkit.estimators.classes.faint import with_faint_objects
from mrfkit.estimators.classes.mixture import DRAWS, Draws
from mrfkit.estimators.classes.points import RARE, Limits, Points, ranges, widths
from mrfkit.estimators.classes.support import APART, CLEAR, SIGNIFICANT, SPLIT, Structure, Support

#: The closest knots of a field, in pixels, and the widest at which it starts as a local mean.
_FINEST, _WIDE = 16, 64
#: A mean over so many times the objects' thickness is nearly the ground.
_THICKNESSES = 2.5
#: Fewer points than this cannot show that a class is missing.
_FEW = 256
#: In nats a point. A broad field that only follows anatomy saves a few thousandths at most.
_MUCH = 0.01
#: Where classes overlap, a code for hard labels is blind to a bias field. It is taken all the same
#: if it explains this share of the variance, and two classes' own fields correlate by so much.
_NOTICEABLE, _AGREEMENT = 0.05, 0.75


@dataclass(frozen=True)
class Outcome:
    """The best fit on blocks of one width, and how many of its classes the data bear out."""

    fit: Fit
    width: int
    support: Support

    @property
    def count(self) -> int:
        return len(self.fit.mixture.means)

    @property
    def separation(self) -> float:
        return self.fit.mixture.separation


def search(image: Image, n_classes: int, drifts: bool) -> Outcome:
    """Find up to so many classes. Rare, far values get one only if the others can spare it."""
    best = None
    for limits, is_patchy in ranges(image):
        if best and best.count == n_classes:
            # A class as rare as the far values is only their fringe.
            is_real = best.separation > APART or best.support.count > 2
            if not is_patchy or (is_real and best.fit.mixture.shares.min() > RARE):
                break
        found = _within(image, limits, n_classes, drifts)
        best = found if best is None or found.count >= best.count else best
    assert best is not None
    return best


def _within(image: Image, limits: Limits, n_classes: int, drifts: bool) -> Outcome:
    """Average ever more pixels, until the classes stand apart or the noise is gone."""
    points = cache(lambda width: Points.of(image, width, limits, n_classes))
    # In a small image, broad drift cannot be told from one large object.
    is_lit = drifts and int(np.count_nonzero(image.valid)) >= (2 * _WIDE) ** 2
    structure = cache(lambda width: Structure.of(_blank(points(width), is_lit)))
    tried: list[Outcome] = []
    for width in (sizes := widths(image)):
        fit = _shortest(points(width), n_classes, drifts).polished(DRAWS, 8)
        support = Support.of(fit)
        # Where even the other classes overlap, one more may well be hidden.
        if support.count < n_classes and support.mixture.separation > APART:
            fit = replace(fit, mixture=support.mixture)
        tried.append(last := Outcome(fit, width, support))
        if last.separation > (APART if last.count == n_classes else CLEAR):
            break
        # Smooth noise may still hide two classes. Among more, wide blocks would make up mixed ones.
        is_hopeful = n_classes == 2 and last.separation < SPLIT
        if width > 1 and not is_hopeful and structure(width).is_smooth:
            break

    is_plain = tried[0].separation > CLEAR or any(
        t.separation > APART and structure(t.width).is_seen for t in tried[1:]
    )
    if not (is_plain or points(1).count < _FEW or Structure.shows_classes(structure, sizes)):
        blank = _blank(points(1), is_lit)
        return Outcome(blank, 1, Support(blank.mixture, np.inf))
    # Where nothing else decides, wider blocks have less noise.
    best = max(
        tried, key=lambda t: (t.support.count, t.separation > APART, t.separation * t.width**0.03)
    )
    gain = max(t.support.gain for t in tried if t.support.count == best.support.count)
    best = replace(best, support=replace(best.support, gain=gain))
    if best.separation < APART and structure(best.width).is_noisy:
        # Noise still hides the classes, and is Gaussian by now. Only EM can see through it.
        draws = Draws.of(best.fit.points.listed(best.fit.even))
        best = replace(best, fit=replace(best.fit, mixture=draws.likeliest(best.count, 20)[0]))
    return best


def _blank(points: Points, drifts: bool) -> Fit:
    """Fit one class, and drift as broad as a lens's or a lamp's."""
    field, pitch = np.zeros_like(points.values), max(points.extent / 3, _FINEST)
    # Smoothing what is left restores the slopes that an average flattens.
    for _ in range(8 * drifts):
        field += points.smooth(points.values - field, pitch)
    return Fit.start(points, 1, field, pitch if drifts else np.inf)


def _shortest(points: Points, count: int, drifts: bool) -> Fit:
    """Fit broad drift, then see how faint the objects go, and then fit finer drift."""
    fit = plain = Fit.start(points, count)
    closest = 2 * float(points.steps.min())
    pitches = [p for n in range(40, -1, -1) if closest <= (p := _FINEST << n) < points.extent]
    correlation, n_pairs = points.correlation(fit.even - fit.levels, _FINEST / 2)
    # A field needs points to spare, and residuals that are alike over some distance.
    if not drifts or points.count < 64 * count or correlation * n_pairs**0.5 < SIGNIFICANT:
        pitches = []
    if broad := pitches[:2]:
        # Strong drift passes for a class, so also start from a guess that needs no labels.
        guess = points.smooth(points.without_edges(), broad[-1] / 2)
        other = Fit.start(points, count, guess - points.listed(guess).mean(axis=0), broad[-1])
        fits = _descent(plain, broad)
        if _is_shared(fits[-1], plain):
            plain, fits = fits[-1], fits[-1:]
        fit = best_of([*fits, *_descent(other, 2 * broad[-1:])])
    if faint := with_faint_objects(plain, fit):
        points, plain, fit = faint.points, faint, faint
    if not pitches:
        return plain

    def from_means(pitch: float) -> Fit:
        return Fit.start(points, count, points.smooth(points.values, pitch), pitch)

    def local(pitch: float) -> list[Fit]:
        """Follow stains and margins as closely as the objects' thickness allows."""
        if pitch >= wide.pitch:
            return []
        # So close a field holds a part of the objects, which would pass for a gain.
        found = from_means(pitch).refined(pitch)
        return [replace(found, gamma=0 * found.gamma, is_chosen=False)]

    wide = from_means(max(_WIDE, closest))
    tasks = [
        partial(_descent, fit, pitches[2:]),
        partial(_descent, wide, [p for p in pitches if _FINEST < p <= _WIDE]),
        partial(local, max(_THICKNESSES * wide.thickness, closest)),
    ]
    finer = chain.from_iterable(each(lambda task: task(), tasks))
    # A field can be told from the objects if the labels are sure, or it is broad and saves much.
    sure = [f for f in (fit, *finer) if f.mixture.separation > APART]
    return best_of([fit if fit.length < plain.length - _MUCH else plain, *sure])


def _is_shared(fit: Fit, plain: Fit) -> bool:
    """Tell whether the two commonest classes each show the same drift, which anatomy would not."""
    points, residuals = plain.points, plain.even - plain.levels
    before, after = (
        np.square(points.listed(a)).mean() for a in (residuals, (fit.even - fit.levels) * fit.gain)
    )
    if after > (1 - _NOTICEABLE) * before or not SPLIT < fit.mixture.separation < np.inf:
        return False
    first, second = (
        points.listed(points.smooth(residuals, fit.pitch, points.valid & (plain.labels == k)))
        for k in np.argsort(plain.mixture.shares)[-2:]
    )
    first, second = ((a - a.mean(axis=0)).ravel() for a in (first, second))
    return bool(first @ second > _AGREEMENT * np.linalg.norm(first) * np.linalg.norm(second))


def _descent(fit: Fit, pitches: list[int]) -> list[Fit]:
    return [fit := fit.refined(pitch) for pitch in pitches]
