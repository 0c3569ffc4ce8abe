"""Wrong position, size or heading, on a run of frames or on a whole track.

Each run is put to independent witnesses: the jump into it, the jump out of it, the detector, and
the class. They count for a mistake as far as they agree on one that is big enough to matter.
"""

from collections.abc import Sequence

import numpy as np

from ..geometry import HEIGHT, LENGTH, WIDTH, YAW, Array, Z, wrap_angle
from ..loa import Groups, Rule
from ..scene import TrackedScene
from .box_errors import ACROSS, ALONG, FLIP, LONG, SIZES, TURN, UP, WIDE, Tolerances, jumps, offsets
from .box_witnesses import Witness, weigh
from .finder import Draft, Edits, Finder, fact_as_log_odds, frames_phrase, nearness
from .label_tracks import SIZE, label_tracks
from .norms import Norms

_JUMP_SCALES = 3.0
_LEAST_JUMP = np.array([0.2, 0.2, 0.15, 0.08, 0.08, 0.08, 0.12, 0.5])
_MOST_JUMPS = 6


def _runs(tracks: Groups, excess: Array) -> tuple[Array, Array]:
    """Start and stop slots of every stretch between a track's biggest jumps and its ends."""
    odd = np.flatnonzero(excess > 1)
    odd = odd[np.lexsort((-excess[odd], tracks.group[odd]))]
    place = np.arange(len(odd)) - np.searchsorted(tracks.group[odd], tracks.group[odd])
    odd = odd[place < _MOST_JUMPS + tracks.count[tracks.group[odd]] // 100]
    each = np.arange(len(tracks))
    slot = np.concatenate([tracks.starts, odd, tracks.starts + tracks.count])
    owner = np.concatenate([each, tracks.group[odd], each])
    order = np.lexsort((slot, owner))
    slot, owner = slot[order], owner[order]
    pairs = [(slot[:-n][same], slot[n:][same]) for n in (1, 2, 3) for same in [owner[:-n] == owner[n:]]]
    pairs.append((tracks.starts, tracks.starts + tracks.count))
    keys = np.unique(np.concatenate([start * (len(excess) + 1) + stop for start, stop in pairs]))
    return np.divmod(keys, len(excess) + 1)


def _local_jump_scale(tracks: Groups, jump: Array, usual: Array) -> Array:
    """(boxes, 8): the class's tolerance, widened for a track that is unsteady throughout and after a gap."""
    scale = usual.copy()
    for channels in ([ALONG, ACROSS], [UP], [TURN]):
        size = np.sqrt(np.square(np.nan_to_num(jump[:, channels])).mean(axis=1))
        own = tracks.median(size) * 1.5 * (tracks.count / (tracks.count + 3))
        scale[:, channels] = np.hypot(0.8 * usual[:, channels], own[tracks.group, None])
    steps = np.diff(tracks.boxes.time_s, prepend=0).clip(1e-6)
    stretch = (steps / tracks.median(steps)[tracks.group]).clip(1) ** 1.5
    # At a track's ends the usual rate is known from one side only.
    slot = np.arange(len(jump)) - tracks.starts[tracks.group]
    stretch *= np.where((slot <= 1) | (slot == tracks.count[tracks.group] - 1), 1.6, 1)
    scale[:, [ALONG, ACROSS, UP, TURN]] *= stretch[:, None]
    return scale


class BadBox(Finder):
    name = kind = "bad_box"
    learning = "tail"
    rule = Rule(
        [fact_as_log_odds(name) for name in ("own track", "detector", "class", "chance of these very frames")]
    )

    def learn(self, scenes: Sequence[TrackedScene], norms: Norms) -> Tolerances:
        return Tolerances.learn(scenes, norms)

    def candidates(self, scene: TrackedScene, norms: Norms, learned: Tolerances) -> Groups:
        tracks = label_tracks(scene)
        rows, classes, jump = tracks.boxes.rows, tracks.boxes.class_index, jumps(tracks)
        scale = _local_jump_scale(tracks, jump, learned.jump[classes])
        excess = np.nan_to_num(np.abs(jump) / np.maximum(_JUMP_SCALES * scale, _LEAST_JUMP)).max(
            axis=1, initial=0
        )
        start, stop = _runs(tracks, excess)
        track, length, kind = tracks.group[start], stop - start, classes[start]
        first, total = tracks.starts[track], tracks.count[track]
        whole = length == total

        def inside_and_out(values: Array) -> tuple[Array, Array]:
            summed = np.cumsum(np.vstack([np.zeros((1, values.shape[1])), values]), axis=0)
            inside = summed[stop] - summed[start]
            return inside, summed[first + total] - summed[first] - inside

        # Jumps, turned to the run's own axes. The way out undoes the way in.
        padded, padded_scale = (np.vstack([table, np.full(8, np.nan)]) for table in (jump, scale))
        way_in, way_out = (
            Witness(padded[start], padded_scale[start]),
            Witness(-padded[stop], padded_scale[stop]),
        )
        way_out.value[:, FLIP] *= -1
        for witness in (way_in, way_out):
            moved = (witness.value[:, ALONG] + 1j * witness.value[:, ACROSS]) * np.exp(
                -1j * scene.world[rows[start], YAW]
            )
            witness.value[:, ALONG], witness.value[:, ACROSS] = moved.real, moved.imag
            witness.value[:, SIZES] = np.nan
        # Size should not change at all, so the whole run is compared with the whole rest.
        own, rest = inside_and_out(np.log(scene.shape[rows, SIZE]))
        own, others = own / length[:, None], np.where(whole, np.nan, total - length)
        resized = Witness.on(
            SIZES,
            own - rest / others[:, None],
            learned.jump[kind, SIZES] * np.sqrt(length**-0.7 + others**-0.7)[:, None],
            9,
        )

        offset, weight = offsets(tracks)
        offset -= learned.bias[classes]
        (seen, elsewhere), (weight_in, weight_out) = (
            inside_and_out(offset * weight[:, None]),
            inside_and_out(weight[:, None]),
        )
        weight_in, weight_out = (np.where(w > 1e-6, w, np.nan) for w in (weight_in, weight_out))
        # A detector errs alike in neighbouring frames, so n of them are worth about the root of n.
        noise_in, noise_out = (
            learned.box_offset[kind] ** 2 / np.minimum(w, np.sqrt(w)) for w in (weight_in, weight_out)
        )
        # A detector draws its own class's idea of an object, so for a truck that it calls a car it is less sure.
        foreign = tracks.mean(
            np.where(weight > 0, scene.columns["meant_class"][scene.partner[rows]] != classes, np.nan)
        )
        # So is a detector that sees the object seldom or faintly.
        faint = (0.5 - tracks.mean(weight)).clip(0) * 3
        lasting = (learned.track_offset[kind] * (1 + np.nan_to_num(foreign) + faint)[track, None]) ** 2
        known = np.nan_to_num(lasting / (lasting + noise_out))
        detector = Witness(
            seen / weight_in - known * np.nan_to_num(elsewhere / weight_out),
            np.sqrt(noise_in + lasting * (1 - known)),
        )

        sizes = norms.classes
        established = np.where(whole & (norms.label_tracks[kind] > 3), 1, np.nan)[:, None]
        of_class = Witness.on(SIZES, (own - sizes.log_size[kind]) * established, sizes.size_scale[kind], 5)
        size = np.exp(own)
        evidence, error = weigh([[way_in, way_out, resized], [detector], [of_class]], size)

        open_ended = (start == first) | (stop == first + total)
        chance = np.where(whole, -1.5, -np.log(length + 1) - np.where(open_ended, 1.0, np.log(total) - 1))
        slots = np.arange(length.sum()) + np.repeat(start - (np.cumsum(length) - length), length)
        runs = Groups.of(scene, rows[slots], np.repeat(np.arange(len(start)), length))
        return runs.knowing(
            **dict(zip(("own track", "detector", "class"), evidence, strict=True)),
            **{"chance of these very frames": chance},
            suspect=np.ones(len(start), bool),
            error=error,
            whole=whole,
        )

    def draft(self, candidates: Groups, position: int, norms: Norms) -> Draft:
        run = candidates.one(position)
        scene, rows, boxes, error = run.boxes.scene, run.boxes.rows, run.boxes, run["error"]
        mended = boxes.shape.copy()
        moved = (error[ALONG] + 1j * error[ACROSS]) * np.exp(1j * mended[:, YAW])
        mended[:, :3] -= np.column_stack([moved.real, moved.imag, np.full(len(rows), error[UP])])
        mended[:, SIZE] /= np.exp(error[SIZES])
        mended[:, YAW] = wrap_angle(mended[:, YAW] - error[TURN] - np.pi * (error[FLIP] > 0))
        track = np.flatnonzero(scene.human & (scene.track == scene.track[rows[0]]))
        rest = np.setdiff1d(track, rows)
        if len(rest):
            mended[:, SIZE] = np.where(
                error[SIZES] != 0, np.median(scene.shape[rest, SIZE], axis=0), mended[:, SIZE]
            )
        reason = _reason(
            boxes.shape, mended, error, frames_phrase(boxes.frame), bool(run["whole"]), run["detector"] > 0.5
        )
        slot = np.searchsorted(track, rows[0])
        return Draft.on_boxes(
            scene,
            rows,
            nearness(scene, rows),
            reason,
            str(run.label),
            explains=track[max(slot - 1, 0) : slot + len(rows) + 1],
            edits=(Edits("change", boxes.frame, mended, boxes.label, rows),),
        )


def _reason(
    drawn: Array, mended: Array, error: Array, frames: str, whole: bool, detector_agrees: bool
) -> str:
    size = np.median(drawn[:, SIZE], axis=0)
    shift_m = np.hypot(error[ALONG], error[ACROSS])
    harm = [
        shift_m / np.sqrt(size[0] * size[1]),
        0,
        abs(error[UP]) / size[2],
        *np.abs(error[SIZES]),
        abs(error[TURN]) / 2,
        error[FLIP],
    ]
    channel = int(np.argmax(harm))
    against = "the detector" if whole else "the rest of this track"
    also = ", and the detector agrees" if detector_agrees and not whole else ""
    if LONG <= channel < TURN:
        name, axis = (
            ("Length", LENGTH)
            if channel == LONG
            else ("Width", WIDTH)
            if channel == WIDE
            else ("Height", HEIGHT)
        )
        source = (
            "this track's median is"
            if not whole
            else "the detector has"
            if detector_agrees
            else "its class suggests"
        )
        return f"{name} {np.median(drawn[:, axis]):.1f} m in {frames}; {source} {np.median(mended[:, axis]):.1f} m{also}."
    if channel >= TURN:
        turned = abs(np.degrees(wrap_angle(drawn[0, YAW] - mended[0, YAW])))
        return f"Heading in {frames} is {turned:.0f}° off from {against}{also}."
    if channel == UP:
        rise = drawn[0, Z] - mended[0, Z]
        return f"Box in {frames} lies {abs(rise):.1f} m {'higher' if rise > 0 else 'lower'} than {against}{also}."
    return f"Centre in {frames} is {shift_m:.1f} m off the path given by {against}{also}."
