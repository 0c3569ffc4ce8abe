"""Draws a finding with matplotlib: from above, over time, and its factors against what is normal."""

import textwrap
from io import BytesIO

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from ..errors import FixyError
from ..geometry import LENGTH, Array, footprint_corners
from .picture import Picture, Plain, ground_level

LABEL_COLOUR, PROPOSAL_COLOUR, PATH_COLOUR = "#0868c4", "#00855a", "#7455d6"
PREDICTION_COLOURS = ("#c25e00", "#ad3a9b", "#807400")
MAX_FACTORS = 5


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
    frame = picture.key_frame if frame_number is None else numbers.index(frame_number)
    finding = picture.finding
    with rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9}):  # names may hold $
        figure = NotebookFigure(figsize=(11, 7), layout="constrained")
        facts = " · ".join(
            [finding.kind.replace("_", " "), finding.label, finding.scene, f"{finding.score:.2f}"]
        )
        figure.suptitle(f"{facts}\n{textwrap.fill(finding.reason, 130)}")
        grid = figure.add_gridspec(2, 2, width_ratios=(2, 1), height_ratios=(6, 1))
        if picture.is_3d:
            _draw_above(figure.add_subplot(grid[0, 0]), picture, frame)
        _draw_timeline(figure.add_subplot(grid[1, 0]), picture, frame)
        column = grid[:, 1].subgridspec(MAX_FACTORS, 1)
        for place, factor in enumerate(factors[:MAX_FACTORS]):
            _draw_factor(figure.add_subplot(column[place]), factor)
    return figure


def _colour(picture: Picture, source: int) -> str:
    if picture.sources[source].human:
        return LABEL_COLOUR
    return PREDICTION_COLOURS[(source - picture.sources[0].human) % len(PREDICTION_COLOURS)]


def _forward_up(places: Array) -> Array:
    return np.asarray(places)[..., 1::-1]


def _draw_above(axes: Axes, picture: Picture, frame: int) -> None:
    shown = picture.frames[frame]
    focus = np.array(shown["focus"])
    if (points := picture.points(frame)) is not None:
        raised = points[:, 2] > ground_level(points)
        for chosen, colour in ((~raised, "0.8"), (raised, "0.15")):
            axes.plot(*_forward_up(points[chosen] + focus[:3]).T, ".", markersize=1.5, color=colour)
    if path := [other["focus"] for other in picture.frames if other["seen"]]:
        axes.plot(
            *_forward_up(np.array(path)).T, ".-", color=PATH_COLOUR, linewidth=0.8, markersize=3, label="path"
        )
    boxes = [(box, _colour(picture, box["source"]), "-") for box in shown["boxes"]]
    for box, colour, style in boxes + [(proposal, PROPOSAL_COLOUR, "--") for proposal in shown["proposals"]]:
        corners = _forward_up(footprint_corners(np.array([box["shape"]]))[0])
        own = box.get("own", True)
        name = box["name"] + ("" if box.get("confidence") is None else f" {box['confidence']:.2f}")
        look: Plain = {"edgecolor": colour, "linestyle": style, "linewidth": 2 if own else 0.8, "zorder": 3}
        axes.add_patch(Polygon(corners, fill=False, label=name if own else None, **look))
        axes.plot(
            *np.array([corners.mean(axis=0), corners[[0, 1]].mean(axis=0)]).T, color=colour, linewidth=0.8
        )
    title = f"Frame {shown['number']}"
    if shown["ego"]:
        axes.plot(*_forward_up(shown["ego"]), "k^", label="ego")
        title += f", {np.hypot(*(focus[:2] - shown['ego'][:2])):.0f} m from the ego"
    reach = max(2 * focus[LENGTH], 7)
    axes.set(xlim=focus[1] + np.array([1.35, -1.35]) * reach, ylim=focus[0] + np.array([-1, 1]) * reach)
    axes.set(aspect="equal", title=title, xlabel="y (m)", ylabel="x (m)")
    axes.legend(loc="upper left")


def _draw_timeline(axes: Axes, picture: Picture, frame: int) -> None:
    frames, names = picture.frames, [source.field for source in picture.sources]
    for source in range(len(names)):
        present = [f["number"] for f in frames if any(b["own"] and b["source"] == source for b in f["boxes"])]
        axes.broken_barh(
            [(n - 0.4, 0.8) for n in present], (source - 0.3, 0.6), color=_colour(picture, source)
        )
    if proposed := [(f["number"] - 0.4, 0.8) for f in frames if f["proposals"]]:
        axes.broken_barh(proposed, (len(names) - 0.3, 0.6), color=PROPOSAL_COLOUR)
        names.append("proposed fix")
    first, last = (frames[end]["number"] for end in picture.span)
    axes.axvspan(first - 0.5, last + 0.5, color="#ffe9d8", zorder=0)
    axes.axvline(frames[frame]["number"], color="black", linewidth=1)
    axes.set_yticks(range(len(names)), names)
    axes.set(
        xlim=(frames[0]["number"] - 0.5, frames[-1]["number"] + 0.5),
        ylim=(len(names) - 0.5, -0.5),
        xlabel="frame",
    )


def _draw_factor(axes: Axes, factor: Plain) -> None:
    measured = "" if factor["value"] is None else f": {factor['value']:.3g} {factor['unit']}".rstrip()
    axes.set_title(
        f"{factor['name'].replace('_', ' ')}{measured} ({factor['contribution']:+.1f})",
        loc="left",
        fontsize=9,
    )
    axes.set_yticks([])
    axes.spines[["left", "top", "right"]].set_visible(False)
    if factor["curve"] is None:
        axes.set_axis_off()
        return
    axes.fill_between(factor["curve"]["x"], factor["curve"]["y"], color="#4a6a8a", alpha=0.5, linewidth=0)
    if factor["value"] is not None:
        axes.axvline(factor["value"], color="black")
