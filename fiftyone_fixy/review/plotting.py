"""Draws a finding with matplotlib: in the camera, from above, over time, and by its factors."""

import textwrap
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.patches import Polygon, Rectangle
from matplotlib.patheffects import withStroke
from PIL import Image

from ..errors import FixyError
from ..geometry import BOX_EDGES, LENGTH, NDArrayBool, NDArrayFloat, box_corners, footprint_corners
from .crops import Crop
from .outlines import Plain
from .picture import STRIP_FRAMES, Picture, ground_level

LABEL_COLOUR, PROPOSAL_COLOUR, PATH_COLOUR = "#0868c4", "#00855a", "#7455d6"
TWIN_COLOUR, GAP_COLOUR = "#c2183c", "#5d636b"
PREDICTION_COLOURS = ("#c25e00", "#ad3a9b", "#807400")
MAX_FACTORS = 5
TIMELINE_TICKS = 10
VIEW_PX, STRIP_ROW_PX, STACK_ROW_PX, SKETCH_DPI = (480, 356), 110, 190, 80
SCALE_BAR_M = 5
# Matplotlib's own font has no Chinese, Japanese or Korean. These come with Linux, macOS and Windows.
WIDE_FONTS = ("Noto Sans CJK JP", "WenQuanYi Zen Hei", "Hiragino Sans GB", "Microsoft YaHei", "Malgun Gothic")
_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "font.size": 9}  # names may hold $


class Sketch(NamedTuple):
    """A finding's views for a page, which sets the user's names itself, in any script."""

    webp: bytes
    caption: str
    legend: list[tuple[str, ...]]  # a name, and its outline's colour and line style


class NotebookFigure(Figure):
    """Shows in a notebook although pyplot, which would keep it alive for ever, does not know it."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def plot_picture(picture: Picture, factors: list[Plain], frame_number: int | None) -> Figure:
    numbers = [frame["number"] for frame in picture.frames]
    if frame_number is not None and frame_number not in numbers:
        raise FixyError(f"frame must be one of {numbers[0]} to {numbers[-1]}, not {frame_number!r}")
    frame = picture.opening_frame if frame_number is None else numbers.index(frame_number)
    finding = picture.finding
    fonts = ["sans-serif", *sorted({*WIDE_FONTS} & {*get_font_names()})]
    with rc_context(_STYLE | {"font.family": fonts}):
        strip, stack = picture.strip() if len(numbers) > 1 else [], picture.stack()
        inches = {"views": 4.2, "strip": 1.0 * bool(strip), "stack": 2.0 * bool(stack), "timeline": 0.9}
        rows = {name: height for name, height in inches.items() if height}
        figure = NotebookFigure(figsize=(12, 1.8 + sum(rows.values())), layout="constrained")
        facts = " · ".join(
            [finding.kind.replace("_", " "), finding.label, finding.scene]
            + [f"{finding.score:.2f}"] * (finding.score > 0)
        )
        figure.suptitle(f"{facts}\n{textwrap.fill(finding.reason, 130)}")
        grid = figure.add_gridspec(len(rows), 2, width_ratios=(3.4, 1), height_ratios=list(rows.values()))
        row = {name: grid[place, 0] for place, name in enumerate(rows)}
        if view := picture.camera(frame):
            halves = row["views"].subgridspec(1, 2)
            _draw_crop(figure.add_subplot(halves[0]), picture, *view, title=view[0].caption)
            row["views"] = halves[1]
        if picture.is_3d:
            _draw_above(axes := figure.add_subplot(row["views"]), picture, frame)
            axes.set(title=_above_title(picture, frame), xlabel="y (m)", ylabel="x (m)")
            axes.legend(loc="upper left")
        if strip:
            tiles = row["strip"].subgridspec(1, STRIP_FRAMES)
            for place, (shown, crop, boxes) in enumerate(strip):
                _draw_crop(figure.add_subplot(tiles[place]), picture, crop, boxes, str(numbers[shown]), True)
        if stack:
            halves = row["stack"].subgridspec(1, 2)
            for up in (1, 2):
                _draw_stack(figure.add_subplot(halves[up - 1]), picture, stack, up)
        _draw_timeline(figure.add_subplot(row["timeline"]), picture, frame)
        column = grid[:, 1].subgridspec(MAX_FACTORS, 1)
        widest = 1.05 * max([1.0, *(abs(factor["contribution"]) for factor in factors)])
        for place, factor in enumerate(factors[:MAX_FACTORS]):
            _draw_factor(figure.add_subplot(column[place]), factor, widest)
    return figure


def sketch_picture(picture: Picture) -> Sketch:
    """A report has hundreds, so this does without ticks and fitted layout, which cost the most."""
    frame, stack = picture.opening_frame, picture.stack()
    view, strip = picture.camera(frame), picture.strip() if len(picture.frames) > 1 else []
    width = VIEW_PX[0] * (2 if view or strip or stack else 1)
    height = VIEW_PX[1] + STRIP_ROW_PX * bool(strip) + STACK_ROW_PX * bool(stack)
    with rc_context(_STYLE):
        figure = Figure(figsize=(width / SKETCH_DPI, height / SKETCH_DPI), dpi=SKETCH_DPI)

        def tile(top_px: int, high_px: int, place: int, of: int) -> Axes:
            axes = figure.add_axes((place / of, 1 - (top_px + high_px) / height, 0.99 / of, high_px / height))
            axes.set_axis_off()
            return axes

        if view:
            _draw_crop(tile(0, VIEW_PX[1], 0, 2), picture, *view, title="")
        _draw_above(axes := tile(0, VIEW_PX[1], bool(view), width // VIEW_PX[0]), picture, frame)
        (left, _), (bottom, _) = axes.get_xlim(), axes.get_ylim()
        axes.plot([left - 0.5, left - 0.5 - SCALE_BAR_M], [bottom + 0.4] * 2, "k", scalex=False, scaley=False)
        axes.text(left - 0.5, bottom + 0.7, f"{SCALE_BAR_M} m")
        for place, (shown, crop, boxes) in enumerate(strip):
            axes = tile(VIEW_PX[1] + 20, STRIP_ROW_PX - 20, place, STRIP_FRAMES)
            _draw_crop(axes, picture, crop, boxes, str(picture.frames[shown]["number"]), True)
        if stack:
            for up in (1, 2):
                axes = tile(height - STACK_ROW_PX + 25, STACK_ROW_PX - 30, up - 1, 2)
                _draw_stack(axes, picture, stack, up)
        (canvas := FigureCanvasAgg(figure)).draw()
    Image.fromarray(np.asarray(canvas.buffer_rgba())[..., :3]).save(webp := BytesIO(), "webp", method=0)
    own = [box for box in picture.frames[frame]["boxes"] + picture.frames[frame]["proposals"] if box["own"]]
    legend = [(_name(box), *_look(picture, box).values()) for box in own]
    caption = _above_title(picture, frame).replace("\n", ". ") + (
        f". Camera: {view[0].caption}" if view else ""
    )
    return Sketch(webp.getvalue(), caption, legend)


def _name(box: Plain) -> str:
    return box["name"] + ("" if box.get("confidence") is None else f" {box['confidence']:.2f}")


def _colour(picture: Picture, source: int) -> str:
    if picture.sources[source].human:
        return LABEL_COLOUR
    return PREDICTION_COLOURS[(source - picture.sources[0].human) % len(PREDICTION_COLOURS)]


def _look(picture: Picture, box: Plain) -> Plain:
    if box.get("twin"):
        return {"edgecolor": TWIN_COLOUR, "linestyle": ":"}
    if "source" in box:
        return {"edgecolor": _colour(picture, box["source"]), "linestyle": "-"}
    return {"edgecolor": PROPOSAL_COLOUR if "action" in box else GAP_COLOUR, "linestyle": "--"}


def _draw_crop(
    axes: Axes, picture: Picture, crop: Crop, boxes: list[Plain], title: str, small: bool = False
) -> None:
    width, height = crop.image.size
    axes.imshow(crop.image, extent=(0, width, height, 0))
    for box, edges in zip(boxes, crop.edges, strict=True):
        if box["own"] or not small:
            weight = 1.6 if box["own"] and not small else 0.7
            # It shows on any photo.
            halo = [withStroke(linewidth=1.7 * weight, foreground="white")] if box["own"] else []
            look: Plain = _look(picture, box) | {"linewidth": weight, "path_effects": halo}
            axes.add_collection(LineCollection(list(edges), **look))
    for _, (left, top, right, bottom) in () if small else crop.detections:
        axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, edgecolor=PATH_COLOUR))
    axes.set(xlim=(0, width), ylim=(height, 0), title=title)
    axes.set_axis_off()


def _draw_stack(axes: Axes, picture: Picture, stack: Plain, up: int) -> None:
    """`up` is the object's axis that runs up the plot: 1 from above, 2 from the side."""
    _draw_points(axes, stack["points"][:, [0, up]], stack["points"][:, 2] > stack["ground"])
    for box in stack["boxes"]:
        edges = box_corners(np.array([box["shape"]]))[0, BOX_EDGES][..., [0, up]]
        axes.add_collection(LineCollection(list(edges), linewidth=0.6, alpha=0.3, **_look(picture, box)))
    axes.autoscale_view()
    unit = " (m)" * axes.axison
    axes.set(
        aspect="equal", title=f"{stack['frames']} frames, from {'above' if up == 1 else 'the side'}{unit}"
    )


def _draw_points(axes: Axes, places: NDArrayFloat, raised: NDArrayBool) -> None:
    for chosen, colour in ((~raised, "0.8"), (raised, "0.15")):
        axes.plot(*places[chosen].T, ".", markersize=1.5, color=colour)


def _forward_up(places: NDArrayFloat) -> NDArrayFloat:
    return np.asarray(places)[..., 1::-1]


def _draw_above(axes: Axes, picture: Picture, frame: int) -> None:
    shown = picture.frames[frame]
    focus = np.array(shown["focus"])
    if (points := picture.points(frame)) is not None:
        _draw_points(axes, _forward_up(points + focus[:3]), points[:, 2] > ground_level(points))
    if path := [other["focus"] for other in picture.frames if other["seen"]]:
        axes.plot(
            *_forward_up(np.array(path)).T, ".-", color=PATH_COLOUR, linewidth=0.8, markersize=3, label="path"
        )
    lines = []
    for box in shown["boxes"] + shown["proposals"]:
        corners = _forward_up(footprint_corners(np.array([box["shape"]]))[0])
        look: Plain = _look(picture, box) | {"linewidth": 2 if box["own"] else 0.8, "zorder": 3}
        if box["own"]:
            axes.add_artist(Polygon(corners, fill=False, label=_name(box), **look))
        else:
            lines.append((corners[[0, 1, 2, 3, 0]], look["edgecolor"]))
        lines.append((np.array([corners.mean(axis=0), corners[[0, 1]].mean(axis=0)]), look["edgecolor"]))
    axes.add_collection(
        LineCollection([line for line, _ in lines], colors=[c for _, c in lines], linewidth=0.8),
        autolim=False,
    )
    if shown["ego"]:
        axes.plot(*_forward_up(shown["ego"]), "k^", label="ego")
    reach = max(2 * focus[LENGTH], 7)
    axes.set_xlim(*focus[1] + np.array([1.35, -1.35]) * reach)
    axes.set_ylim(*focus[0] + np.array([-1, 1]) * reach)
    axes.set_aspect("equal")


def _above_title(picture: Picture, frame: int) -> str:
    shown = picture.frames[frame]
    title = f"Frame {shown['number']}"
    if shown["ego"]:
        title += f", {np.hypot(*np.subtract(shown['focus'][:2], shown['ego'][:2])):.0f} m from the ego"
    return title + (f"\n{counts}" if (counts := picture.point_counts(frame)) else "")


def _draw_timeline(axes: Axes, picture: Picture, frame: int) -> None:
    frames, names = picture.frames, [source.field for source in picture.sources]

    def draw_lane(lane: int, present: list[bool], colour: str) -> None:
        axes.broken_barh([(n - 0.4, 0.8) for n in np.flatnonzero(present)], (lane - 0.3, 0.6), color=colour)

    for source in range(len(names)):
        present = [any(box["own"] and box["source"] == source for box in shown["boxes"]) for shown in frames]
        draw_lane(source, present, _colour(picture, source))
    if any(fixed := [any(fix["own"] and "action" in fix for fix in shown["proposals"]) for shown in frames]):
        draw_lane(len(names), fixed, PROPOSAL_COLOUR)
        names.append("proposed fix")
    axes.axvspan(picture.span[0] - 0.5, picture.span[1] + 0.5, color="#ffe9d8", zorder=0)
    axes.axvline(frame, color="black", linewidth=1)
    ticks = range(0, len(frames), len(frames) // TIMELINE_TICKS + 1)
    axes.set_xticks(ticks, [str(frames[tick]["number"]) for tick in ticks])
    axes.set_yticks(range(len(names)), names)
    axes.set(xlim=(-0.5, len(frames) - 0.5), ylim=(len(names) - 0.5, -0.5), xlabel="frame")


def _draw_factor(axes: Axes, factor: Plain, widest: float) -> None:
    """Its value on the learned curve or, where it has none, its part in the score."""
    measured = "" if factor["value"] is None else f": {factor['value']:.3g} {factor['unit']}".rstrip()
    axes.set_title(
        textwrap.fill(f"{factor['name'].replace('_', ' ')}{measured} ({factor['contribution']:+.1f})", 36),
        loc="left",
        fontsize=9,
    )
    axes.set_yticks([])
    axes.spines[["left", "top", "right"]].set_visible(False)
    if factor["curve"] is None:
        axes.barh(0, factor["contribution"], 0.4, color="#4a6a8a", alpha=0.5)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set(xlim=(-widest, widest), ylim=(-0.5, 0.5), xlabel="adds to the log odds")
        return
    axes.fill_between(factor["curve"]["x"], factor["curve"]["y"], color="#4a6a8a", alpha=0.5, linewidth=0)
    if factor["value"] is not None:
        axes.axvline(factor["value"], color="black")
