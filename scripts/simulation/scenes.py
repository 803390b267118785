"""Clean colour scenes from 0 to 1: crops of photographs, and generated pictures."""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import fft, ndimage, special

from mrfkit import Restorer, likelihoods

SIDE = 192


def between(rng, low, high, size=None):
    """Draw evenly on a logarithmic scale."""
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def blur(image, width):
    return ndimage.gaussian_filter(image, width, axes=(0, 1), truncate=3)


def read_photographs(folder):
    """Give each photograph as it is, and without its film grain."""
    pairs = []
    for path in sorted(folder.glob("*.png")):
        photo = Image.open(path).convert("RGB")
        smooth = Restorer(likelihood=likelihoods.Gaussian(4), axes="yxc").fit_transform(
            np.asarray(photo, np.float32)
        )
        pairs.append((photo, [Image.fromarray(np.float32(smooth[..., c])) for c in range(3)]))
    return pairs


def _box(rng, photo, zoom):
    side = SIDE / zoom
    left, top = rng.uniform(0, np.subtract(photo.size, side))
    return left, top, left + side, top + side


def photograph(rng, photographs, zoom=None):
    """Crop a photograph. A sharp one may keep its grain, which then belongs to the scene."""
    photo, smooth = photographs[rng.integers(len(photographs))]
    zoom = zoom or (1 if rng.random() < 0.25 else between(rng, 0.38, 2))
    box = np.floor(_box(rng, photo, zoom)).tolist()
    method = rng.choice([Image.Resampling.BICUBIC, Image.Resampling.LANCZOS])
    planes = photo.split() if zoom <= 1 and rng.random() < 0.6 else smooth
    return np.stack([np.float32(p.resize((SIDE, SIDE), method, box)) for p in planes], -1) / 255


def thumbnails(rng, photographs):
    """Give a sheet of much shrunk pictures, which have detail in every pixel."""
    side, sheet = int(rng.choice([12, 16, 24, 32, 48])), Image.new("RGB", (SIDE, SIDE))
    sources = [rng.choice([photograph, drawing])(rng, photographs) for _ in range(3)]
    sources = [Image.fromarray(np.uint8(255 * source.clip(0, 1))) for source in sources]
    for left, top in side * np.argwhere(np.ones((SIDE // side,) * 2)):
        box = _box(rng, sources[0], between(rng, 1, SIDE / side / 2))
        small = sources[rng.integers(3)].resize((side, side), Image.Resampling.BICUBIC, box)
        sheet.paste(small, (int(left), int(top)))
    return np.float32(sheet) / 255


def close_up(rng, photographs):
    """Give a crop as soft as those of a camera with many pixels."""
    return photograph(rng, photographs, between(rng, 1.3, 6))


def busy(rng, photographs):
    """Give the crop of a few, shrunk or not, whose plainest parts have the most detail."""
    crops = [photograph(rng, photographs, between(rng, 0.38, 1.2)) for _ in range(3)]
    side = rng.choice([32, 48, 64])
    tiles = np.concatenate(
        [c.reshape(-1, side, SIDE // side, side, 3).swapaxes(1, 2) for c in crops]
    )
    tiles = tiles.reshape(-1, side, side, 3)
    detail = np.quantile(blur(np.abs(np.diff(tiles[..., 1])).T, 2), 0.2, axis=(0, 1))
    best = tiles[np.argsort(-detail)[: rng.integers(2, 6)]]
    best = best - rng.uniform() * (best.mean((1, 2), keepdims=True) - best.mean((0, 1, 2)))
    count = SIDE // side
    rows = [
        np.hstack([np.rot90(rng.choice(best), rng.integers(4)) for _ in range(count)])
        for _ in range(count)
    ]
    return np.roll(np.vstack(rows), rng.integers(side, size=2), (0, 1))


def field(rng, width=None, slope=None):
    """Draw a Gaussian field, blurred to a width or with a power law for its spectrum."""
    fy, fx = np.meshgrid(fft.fftfreq(SIDE), fft.rfftfreq(SIDE), indexing="ij")
    angle, stretch = rng.uniform(0, np.pi), between(rng, 1, 4) if rng.random() < 0.4 else 1
    along, across = fy * np.cos(angle) + fx * np.sin(angle), fx * np.cos(angle) - fy * np.sin(angle)
    f = np.hypot(along * stretch, across)
    gain = (
        np.exp(-2 * (np.pi * width * f) ** 2) if width else (f + between(rng, 3e-3, 0.04)) ** -slope
    )
    values = fft.irfft2(fft.rfft2(rng.standard_normal((SIDE, SIDE), np.float32)) * gain)
    return np.float32((values - values.mean()) / (values.std() + 1e-12))


def _unit(values):
    return (values - values.min()) / (np.ptp(values) + 1e-12)


def _coloured(rng, grey):
    """Paint a grey picture with a few colours, and let its hue drift."""
    knots = np.linspace(0, 1, 4)
    table = knots[:, None] + rng.normal(0, rng.uniform(0, 0.15), (4, 3))
    drift = field(rng, slope=1.5)[..., None] * rng.normal(0, 0.02, 3)
    return np.stack([np.interp(_unit(grey), knots, c) for c in table.T], -1) + drift


def _canvas(rng, paint, count, is_flat=False):
    """Paint shapes over each other, at twice the size."""
    size, tint = 2 * SIDE, rng.uniform(0, 0.3)
    colours = rng.beta(*between(rng, 1, 5, 2), (count + 1, 1)) + rng.normal(0, tint, (count + 1, 3))
    colours = (255 * colours.clip(0, 1)).astype(int)
    if is_flat:
        colours = colours[rng.integers(min(count, rng.integers(2, 12)) + 1, size=count + 1)]
    # Shapes that lie deeper are in the shade.
    colours = colours * np.linspace(1 if is_flat else rng.uniform(0.1, 1), 1, count + 1)[:, None]
    colours = [tuple(c) for c in colours.astype(int).tolist()]
    picture = Image.new("RGB", (size, size), colours[0])
    pen = ImageDraw.Draw(picture)
    for (x, y), colour in zip(rng.uniform(0, size, (count, 2)).tolist(), colours[1:], strict=True):
        paint(pen, x, y, colour)
    methods = [Image.Resampling.BOX, Image.Resampling.LANCZOS] + [
        Image.Resampling.NEAREST
    ] * 2 * is_flat
    return np.float32(picture.resize((SIDE, SIDE), rng.choice(methods))) / 255


def _rough(rng, picture):
    """Give surfaces a texture of their own."""
    texture = field(rng, slope=rng.uniform(0.8, 1.5))
    texture = np.sinh(texture * rng.uniform(0.1, 1))
    return picture * (1 + rng.uniform(0, 0.25) * texture / texture.std())[..., None]


def leaves(rng, _):
    """Pile up grains, as in gravel or the model of dead leaves."""
    least, tail, outline = between(rng, 2.5, 16), rng.uniform(1.5, 6), rng.choice([0, 0, 1, 2, 3])

    def paint(pen, x, y, colour):
        a = min(least * (1 + rng.pareto(tail)), 150)
        b, edge = a * rng.uniform(0.6, 1.4), tuple(c // 3 for c in colour)
        pen.ellipse((x - a, y - b, x + a, y + b), colour, edge, int(outline))

    return _rough(rng, _canvas(rng, paint, int(min(9e4 / least**2, 6000))))


def fibres(rng, _):
    """Pile up strokes, as in grass, fur or filaments."""
    length, width = between(rng, 6, 100), between(rng, 1, 6)
    angle, scatter = rng.uniform(0, np.pi), between(rng, 0.15, 4)

    def paint(pen, x, y, colour):
        end = length * rng.uniform(0.4, 1.5) * np.exp(1j * rng.normal(angle, scatter))
        pen.line((x, y, x + end.real, y + end.imag), colour, round(width * rng.uniform(0.6, 1.6)))

    count = np.clip(1.5e5 * between(rng, 0.1, 4) / (length * width), 10, 8000)
    return _rough(rng, _canvas(rng, paint, int(count)))


def drawing(rng, _):
    """Draw flat shapes, lines and letters, as in icons, charts and pages."""
    reach, kinds = between(rng, 6, 150), rng.choice(4, rng.integers(1, 4))
    font = ImageFont.load_default(int(between(rng, 14, 60)))

    def paint(pen, x, y, colour):
        box, kind = (x, y, *(np.r_[x, y] + rng.uniform(1, reach, 2))), rng.choice(kinds)
        if kind == 0:
            pen.text((x - 40, y), "".join(rng.choice(list(string.ascii_letters), 8)), colour, font)
        elif kind == 1:
            pen.line(
                (x, y, *(np.r_[x, y] + rng.normal(0, reach, 2))), colour, int(rng.integers(1, 6))
            )
        else:
            (pen.ellipse if kind == 2 else pen.rectangle)(box, colour)

    picture = _canvas(rng, paint, int(between(rng, 3, 120 if 0 in kinds else 1500)), is_flat=True)
    return picture + (rng.random() < 0.3) * 0.1 * field(rng, 30)[..., None]


def page(rng, _):
    """Fill a page with print or with ruled lines, so that no block is blank."""
    sheet, size = Image.new("L", (SIDE, SIDE)), int(between(rng, 8, 26))
    pen, kind = ImageDraw.Draw(sheet), rng.choice(["print", "lines", "both"], p=[0.55, 0.35, 0.1])
    pen.fontmode, font = rng.choice(["L", "1"], p=[0.8, 0.2]), ImageFont.load_default(size)
    letters = list(rng.choice([string.ascii_lowercase, string.digits]) + " " * 4)
    lines = ["".join(rng.choice(letters, 400 // size)) for _ in range(rng.choice([1, 7, 7]))]
    pitch, width = int(size * rng.uniform(0.9, 1.5)), int(rng.integers(1, 3))
    for n, place in enumerate(range(0, SIDE, pitch)):
        if kind != "lines":
            pen.text((0, place), lines[n % len(lines)], 255, font)
        if kind != "print":
            pen.line((0, place, SIDE, place), 255, width)
            pen.line((place, 0, place, SIDE), 255, width)
    ink, paper = np.float32(sheet)[..., None] / 255, rng.uniform(0.6, 1, 3)
    return paper + ink * (rng.uniform(0, 0.4) - paper)


def dithered(rng, photographs):
    """Show a picture in black and white dots."""
    picture = Image.fromarray(np.uint8(255 * photograph(rng, photographs).clip(0, 1)))
    return np.float32(picture.convert("1"))[..., None] * np.ones(3)


def tissue(rng, _):
    """Bend a smooth field into phases, folds or veins."""
    values, kind = field(rng, between(rng, 1.2, 10)), rng.integers(4)
    if kind < 2:
        cuts = np.sort(rng.normal(0, 0.7, rng.integers(1, 4)))
        values = rng.random(4)[np.digitize(values, cuts)] + rng.choice([0, 0.05, 0.15]) * values
    elif kind == 2:
        values = np.abs(values) ** rng.uniform(0.4, 1)
    else:
        values = np.tanh(between(rng, 0.3, 3) * (values + rng.normal(0, 0.7)))
    return _coloured(rng, values)


def clouds(rng, _):
    """Give a fractal surface, perhaps lit from the side."""
    values = np.sinh(
        field(rng, slope=rng.uniform(1, 2.2)) * rng.uniform(0.1, 1) + rng.normal(0, 0.5)
    )
    if rng.random() < 0.4:
        values = np.gradient(np.abs(field(rng, slope=rng.uniform(2, 2.8))), axis=0)
        values = np.tanh(values / values.std() * rng.uniform(0.3, 1.5) + rng.normal(0, 0.5))
    return _coloured(rng, values)


def weave(rng, _):
    """Cross waves, as in cloth, bricks, screens and bar codes."""
    y, x = np.indices((SIDE, SIDE)) + rng.choice([0, 0.5, 2]) * field(rng, 8)
    angle, values = rng.choice([0, rng.uniform(0, np.pi)]), 0
    for turn in range(rng.integers(1, 3)):
        along = x * np.cos(angle + turn * np.pi / 2) + y * np.sin(angle + turn * np.pi / 2)
        wave = np.sin(2 * np.pi * along / between(rng, 2.2, 40)) + rng.uniform(-0.8, 0.8)
        values = values + np.tanh(between(rng, 0.5, 10) * wave)
    return _rough(rng, _coloured(rng, values))


def specimen(rng, photographs):
    """Scatter stars, puncta and cells over a dark ground."""
    points = np.zeros((SIDE, SIDE), np.float32)
    count = int(between(rng, 5, 1500))
    points[*rng.integers(SIDE, size=(2, count))] = between(rng, between(rng, 0.01, 0.7), 1, count)
    values = _unit(blur(points, between(rng, 0.7, 2.5))) * rng.choice([0, 0.3, 1])
    inside = rng.choice([fibres, clouds, tissue, photograph])(rng, photographs)[..., 1].clip(0)
    cells = blur(
        np.float32(field(rng, between(rng, 4, 25)) > rng.uniform(-0.5, 1.8)), between(rng, 0.8, 4)
    )
    values = values + rng.choice([0.1, 1, 1]) * cells * blur(inside, between(rng, 0.6, 2.5))
    values = _unit(values) + between(rng, 1e-3, 0.2) * (1 + 0.2 * field(rng, 30))
    return values[..., None] * rng.uniform(0.3, 1, 3)


def grain(rng, _):
    """Give a texture that fills the picture and is nearly Gaussian, as strong noise would be."""
    values = field(rng, between(rng, 0.9, 4))
    if rng.random() < 0.5:
        values = values + between(rng, 0.2, 1.5) * field(rng, between(rng, 2, 12))
    return _coloured(rng, values) if rng.random() < 0.5 else _unit(values)[..., None] * np.ones(3)


def sand(rng, photographs):
    """Give ground with grains as fine as a pixel, partly out of focus, and things lying on it."""
    grains = np.sinh(
        rng.uniform(0.2, 0.6) * field(rng, between(rng, 0.25, 0.7)) + rng.normal(0, 1.5)
    )
    grains = (grains - grains.mean()) / grains.std()
    focus = special.expit(rng.uniform(0.5, 2) * field(rng, 40) + 0.7)
    grains = focus * grains + (1 - focus) * blur(grains, rng.uniform(0.5, 1.2))
    ground = rng.uniform(0.3, 0.7) * (1 + rng.uniform(0.02, 0.12) * field(rng, slope=1.5))
    ground = (ground * (1 + between(rng, 0.04, 0.25) * grains))[..., None] * rng.uniform(
        0.8, 1.1, 3
    )
    cover = blur(np.float32(field(rng, between(rng, 5, 20)) > rng.uniform(1, 2.5)), 0.6)[..., None]
    return ground + cover * (photograph(rng, photographs) - ground)


def collage(rng, photographs):
    """Lay textured objects on a smooth ground, which may be darker or brighter."""
    texture = rng.choice([busy, busy, clouds, fibres, leaves])(rng, photographs)
    texture = (texture - texture.mean()) * between(rng, 0.2, 1.2)
    ground = rng.choice([plain, close_up])(rng, photographs)
    is_object = np.float32(field(rng, between(rng, 6, 30)) > rng.uniform(-1, 1))
    cover, (dark, bright) = (
        blur(is_object, between(rng, 0.4, 1.5))[..., None],
        np.sort(rng.random(2)),
    )
    dark, bright = (bright, dark) if rng.random() < 0.3 else (dark, bright)
    return cover * (bright + texture) + (1 - cover) * (dark + 0.4 * (ground - ground.mean()))


def mosaic(rng, photographs):
    """Give square cells, as in bar codes, tables of values and enlarged icons."""
    side, cells = rng.choice([2, 3, 4, 6, 8]), rng.random((SIDE, SIDE, rng.choice([1, 3])))
    cells = [cells, cells > 0.5, thumbnails(rng, photographs)][rng.integers(3)]
    return cells[: SIDE // side, : SIDE // side].repeat(side, 0).repeat(side, 1) * np.ones(3)


def plain(rng, _):
    """Give a ramp, a blank or a few large shapes."""
    values = field(rng, between(rng, 12, 80))
    values = values if rng.random() < 0.5 else np.digitize(values, rng.normal(0, 1, 1))
    return 0.5 + between(rng, 0.003, 1) * (_coloured(rng, values) - 0.5)


KINDS = {
    photograph: 28,
    close_up: 8,
    busy: 10,
    leaves: 11,
    fibres: 11,
    drawing: 6,
    page: 6,
    dithered: 1,
    tissue: 14,
    clouds: 5,
    weave: 4,
    specimen: 10,
    thumbnails: 5,
    grain: 4,
    sand: 6,
    collage: 8,
    mosaic: 1,
    plain: 3,
}
#: What a camera with many pixels sees.
CLOSE_KINDS = {close_up: 70, photograph: 10, drawing: 5, leaves: 4, fibres: 3, weave: 3, plain: 5}


def scene(rng, photographs, kinds=KINDS):
    """Draw a scene of any kind, seen through any lens."""
    shares = np.array(list(kinds.values()))
    kind = rng.choice(list(kinds), p=shares / shares.sum())
    picture = np.float32(kind(rng, photographs))
    is_soft = kinds is CLOSE_KINDS and kind is not close_up
    if is_soft or rng.random() < (0.5 if kind in (leaves, fibres, tissue) else 0.15):
        picture = blur(picture, between(rng, 0.6, 2.5) if is_soft else between(rng, 0.35, 1.3))
    if rng.random() < 0.12:
        picture = picture + rng.uniform(0.3, 1.2) * (picture - blur(picture, between(rng, 0.7, 2)))
    return np.float32(picture.clip(0, 1))


def icon(rng, picture, side):
    """Shrink a scene, and repeat it to the usual size."""
    method = rng.choice([Image.Resampling.LANCZOS, Image.Resampling.NEAREST], p=[0.75, 0.25])
    small = Image.fromarray(np.uint8(255 * picture)).resize((side, side), method)
    return np.pad(np.float32(small) / 255, [(0, SIDE - side)] * 2 + [(0, 0)], "wrap")


def varied(rng, picture):
    """Turn a scene and change its tones, so that one serves many times."""
    picture = np.rot90(picture, rng.integers(4))[:: rng.choice([-1, 1]), :, rng.permutation(3)]
    picture = np.roll(picture, rng.integers(4, size=2) * (rng.random() < 0.1), (0, 1))
    picture = (1 - picture if rng.random() < 0.12 else picture) ** np.float32(
        between(rng, 0.7, 1.6)
    )
    contrast = between(rng, 0.3, 1) if rng.random() < 0.4 else 1
    return np.float32(contrast * picture + rng.uniform(0, 1 - contrast) * rng.random())
