"""Runs of frames in which a label track may be wrong, and what each witness reads there."""

import numpy as np

from ..geometry import YAW, Array, expand_ranges
from ..loa import Groups
from ..scene import TrackedScene
from .box_errors import ACROSS, ALONG, FLIP, SIZES, TURN, UP, Tolerances, jump_growth, jumps, offsets
from .box_witnesses import Witness
from .label_tracks import SIZE, label_tracks, median_log_size
from .norms import Norms

_ODD_SCALES = 3.0
_LEAST_ODD = np.array([0.2, 0.2, 0.15, 0.08, 0.08, 0.08, 0.12, 0.5])
_MOST_CUTS = 6  # on a track, but for the plain ones
_PLAIN_CUT = 3.0
_DRIVING_MPS = 3.0


class Runs:
    """Every stretch between a track's ends and where it jumps or strays, as slots in `tracks.boxes`."""

    def __init__(self, scene: TrackedScene, tolerances: Tolerances) -> None:
        self.scene, self.tolerances, self.tracks = scene, tolerances, label_tracks(scene)
        tracks = self.tracks
        self.rows = tracks.boxes.rows
        classes = scene.class_index[self.rows]
        self.jump = jumps(tracks)
        self.jump_scale = self._jump_scale(tolerances.jump[classes] * jump_growth(tracks))
        self.log_size, self.usual_size = np.log(scene.shape[self.rows, SIZE]), median_log_size(tracks)
        self.offset, self.weight = offsets(tracks)
        self.offset -= tolerances.bias[classes]
        seen = np.where(self.weight > 0, 1, np.nan)
        self.usual_offset = np.column_stack([tracks.median(channel * seen) for channel in self.offset.T])

        self.start, self.stop = self._between(self._cuts(classes))
        self.track, self.length, self.kind = (
            tracks.group[self.start],
            self.stop - self.start,
            classes[self.start],
        )
        self.first, self.total = tracks.starts[self.track], tracks.count[self.track]
        self.whole = self.length == self.total
        self.minor = (2 * self.length < self.total)[:, None]
        self.size = self._sums(self.log_size)[0] / self.length[:, None]

    def _jump_scale(self, usual: Array) -> Array:
        """(boxes, 8): the class's tolerance, widened for an unsteady track, and after a gap."""
        tracks, scale = self.tracks, usual.copy()
        for channels in ([ALONG, ACROSS], [UP], [TURN]):
            size = np.sqrt(np.square(np.nan_to_num(self.jump[:, channels])).mean(axis=1))
            own = tracks.median(size) * 1.5 * (tracks.count / (tracks.count + 3))
            scale[:, channels] = np.hypot(0.8 * usual[:, channels], own[tracks.group, None])
        steps = np.diff(tracks.boxes.time_s, prepend=0).clip(1e-6)
        stretch = (steps / tracks.median(steps)[tracks.group]).clip(1) ** 1.5
        # At a track's ends the usual rate is known from one side only.
        slot = np.arange(len(scale)) - tracks.starts[tracks.group]
        stretch *= np.where((slot <= 1) | (slot == tracks.count[tracks.group] - 1), 1.6, 1)
        scale[:, [ALONG, ACROSS, UP, TURN]] *= stretch[:, None]
        return scale

    def _cuts(self, classes: Array) -> Array:
        """How strongly each box asks to open a run; over 1 counts."""
        group = self.tracks.group
        sudden = np.nan_to_num(np.abs(self.jump) / np.maximum(_ODD_SCALES * self.jump_scale, _LEAST_ODD))
        # Interpolation from one bad key frame fades in and out with no jump at all.
        noise = self.tolerances.box_offset[classes, :FLIP] / np.sqrt(self.weight + 1e-9)[:, None]
        strays = np.abs(self.offset - self.usual_offset[group])[:, :FLIP] > np.maximum(
            _ODD_SCALES * noise, 1.5 * _LEAST_ODD[:FLIP]
        )
        resized = np.abs(self.log_size - self.usual_size[group])
        strays[:, SIZES] = resized > np.maximum(
            _ODD_SCALES * self.jump_scale[:, SIZES], 1.5 * _LEAST_ODD[SIZES]
        )
        votes = np.cumsum(np.pad(strays, ((3, 2), (0, 0))), axis=0)
        astray = (votes[5:] - votes[:-5] >= 3).any(axis=1)
        fades = (astray != np.roll(astray, 1)) & (group == np.roll(group, 1))
        fades[:1] = False
        return np.maximum(sudden.max(axis=1, initial=0), 1.5 * fades)

    def _between(self, cuts: Array) -> tuple[Array, Array]:
        tracks = self.tracks
        odd = np.flatnonzero(cuts > 1)
        odd = odd[np.lexsort((-cuts[odd], tracks.group[odd]))]
        place = np.arange(len(odd)) - np.searchsorted(tracks.group[odd], tracks.group[odd])
        odd = odd[(place < _MOST_CUTS + tracks.count[tracks.group[odd]] // 100) | (cuts[odd] > _PLAIN_CUT)]
        each, stops = np.arange(len(tracks)), tracks.starts + tracks.count
        slot, owner = (
            np.concatenate([tracks.starts, odd, stops]),
            np.concatenate([each, tracks.group[odd], each]),
        )
        order = np.lexsort((slot, owner))
        slot, owner = slot[order], owner[order]
        keys = [(slot[:-n] * (len(cuts) + 1) + slot[n:])[owner[:-n] == owner[n:]] for n in (1, 2, 3)]
        return np.divmod(
            np.unique(np.concatenate([*keys, tracks.starts * (len(cuts) + 1) + stops])), len(cuts) + 1
        )

    def _sums(self, values: Array) -> tuple[Array, Array]:
        """Of (boxes, k) values over each run, and over the rest of its track."""
        summed = np.cumsum(np.pad(values, ((1, 0), (0, 0))), axis=0)
        inside = summed[self.stop] - summed[self.start]
        return inside, summed[self.first + self.total] - summed[self.first] - inside

    def as_groups(self) -> Groups:
        run, slots = expand_ranges(self.start, self.length)
        return Groups.in_order(self.scene, self.rows[slots], run)

    def log_chance(self) -> Array:
        """That a mistake on this track covers just these frames, against its covering them all."""
        open_ended = (self.start == self.first) | (self.stop == self.first + self.total)
        placing = np.log(self.length + 1) + np.where(open_ended, 1.0, np.log(self.total) - 1)
        return np.where(self.whole, 0.0, -placing)

    def edges(self) -> list[Witness]:
        """The jump in, and the jump out that undoes it, along the run's own axes."""
        jump, scale = (np.vstack([table, np.full(8, np.nan)]) for table in (self.jump, self.jump_scale))
        both = [Witness(jump[self.start], scale[self.start]), Witness(-jump[self.stop], scale[self.stop])]
        for value, *_ in both:
            moved = (value[:, ALONG] + 1j * value[:, ACROSS]) * np.exp(
                -1j * self.scene.world[self.rows[self.start], YAW]
            )
            value[:, ALONG], value[:, ACROSS] = moved.real, moved.imag
            value[:, SIZES], value[:, FLIP] = np.nan, np.abs(value[:, FLIP])
        return both

    def resizing(self) -> Witness:
        """Size should not change at all, so the whole run is compared with the whole rest."""
        others = np.where(self.whole, np.nan, self.total - self.length)
        rest = np.where(
            self.minor, self.usual_size[self.track], self._sums(self.log_size)[1] / others[:, None]
        )
        noise = self.tolerances.jump[self.kind, SIZES] * np.sqrt(self.length**-0.7 + others**-0.7)[:, None]
        return Witness.on(SIZES, self.size - rest, noise, 9)

    def detector(self) -> Witness:
        """The offset from the predictions, less what it is on the rest of the track."""
        scene, tracks, weight = self.scene, self.tracks, self.weight
        inside, outside = self._sums(self.offset * weight[:, None])
        weights = [np.where(total > 1e-6, total, np.nan) for total in self._sums(weight[:, None])]
        # A detector errs alike in neighbouring frames, so n of them are worth about the root of n.
        noise_in, noise_out = (
            self.tolerances.box_offset[self.kind] ** 2 / np.minimum(w, np.sqrt(w)) for w in weights
        )
        # It is less sure of a truck that it takes for a car, and of what it sees seldom or faintly.
        foreign = scene.columns["meant_class"][scene.partner[self.rows]] != scene.class_index[self.rows]
        doubt = np.nan_to_num(tracks.mean(np.where(weight > 0, foreign, np.nan))) + 3 * (
            0.5 - tracks.mean(weight)
        ).clip(0)
        lasting = (self.tolerances.track_offset[self.kind] * (1 + doubt)[self.track, None]) ** 2
        known = np.nan_to_num(lasting / (lasting + noise_out))
        elsewhere = np.nan_to_num(np.where(self.minor, self.usual_offset[self.track], outside / weights[1]))
        # A prediction in a few frames of many may be of something else.
        often = np.where(4 * self._sums(weight[:, None] > 0)[0] >= self.length[:, None], 1, np.nan)
        return Witness(
            often * inside / weights[0] - known * elsewhere, np.sqrt(noise_in + lasting * (1 - known))
        )

    def common_sense(self, norms: Norms) -> Witness:
        """Objects are the size of their class, stand on the ground, and drive forward."""
        scene, tracks, classes = self.scene, self.tracks, norms.classes
        established = np.where(self.whole & (norms.label_tracks[self.kind] > 3), 1, np.nan)[:, None]
        sense = Witness.on(
            SIZES, (self.size - classes.log_size[self.kind]) * established, classes.size_scale[self.kind], 5
        )

        height = self._sums(tracks.boxes["above_ground_m"][:, None])[0][:, 0] / self.length
        sense.value[:, UP] = np.where(self.whole, height - norms.standing.centre[self.kind, 0], np.nan)
        sense.scale[:, UP] = norms.standing.scale[self.kind, 0]

        # Only true poses tell travel from standing.
        if scene.scene.frames.world_from_frame is not None and len(self.rows):
            step = np.diff(tracks.boxes.world_position, prepend=0) * np.exp(-1j * scene.world[self.rows, YAW])
            dt = np.where(
                np.diff(tracks.group, prepend=-1) == 0, np.diff(tracks.boxes.time_s, prepend=0), np.inf
            )
            driving = np.abs(step.real) > np.maximum(_DRIVING_MPS * dt, 2 * np.abs(step.imag))
            moving, backward = self._sums(np.column_stack([driving, driving & (step.real < 0)]))[0].T
            sense.value[:, FLIP] = backward / np.where(
                moving >= np.maximum(self.length / 3, 2), moving, np.nan
            )
            sense.scale[:, FLIP] = 0.04
        return sense
