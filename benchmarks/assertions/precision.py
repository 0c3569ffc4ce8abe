"""How often each built-in assertion points at a real mistake of the detector, by KITTI's labels."""

from collections import Counter, defaultdict

from kitti import CAMERA_CLASSES, NEIGHBOUR_CLASS, on_object, parser, print_table, read_clips

from fiftyone_fixy.assertions import appear, flicker, multibox, sensor_agreement

MISS, FALSE_BOX, FALSE_ALARM = "miss", "false box", "false alarm"
NEARBY_FRAMES = 5


def judge_flicker(hit, now, clip, camera):
    labelled = on_object(hit.edits[0].box, clip.labels[now.number])
    if labelled is not None and on_object(clip.labels[now.number].box[labelled], now.output) is None:
        return MISS
    real = [on_object(frame.output.box[row], clip.labels[frame.number]) for frame, row in hit.neighbours]
    return FALSE_BOX if None in real else FALSE_ALARM


def judge_appear(hit, now, clip, camera):
    labelled = on_object(now.output.box[hit.rows[0]], clip.labels[now.number])
    if labelled is None:
        return FALSE_BOX
    identity = clip.labels[now.number].attributes["id"][labelled]
    nearby = slice(max(now.number - NEARBY_FRAMES, 0), now.number + NEARBY_FRAMES + 1)
    for labels, output in zip(clip.labels[nearby], clip.outputs[nearby], strict=True):
        if any(on_object(box, output) is None for box in labels.box[labels.attributes["id"] == identity]):
            return MISS
    return FALSE_ALARM


def judge_multibox(hit, now, clip, camera):
    objects = {on_object(now.output.box[row], clip.labels[now.number]) for row in hit.rows} - {None}
    return FALSE_BOX if len(objects) < len(hit.rows) else FALSE_ALARM


def judge_sensor_agreement(hit, now, clip, camera):
    labelled = on_object(now.output.box[hit.rows[0]], clip.labels[now.number])
    if labelled is None:
        return FALSE_BOX
    said, real = now.output.label[hit.rows[0]], clip.labels[now.number].label[labelled]
    if real in NEIGHBOUR_CLASS[said]:
        return None
    if real != said:
        return FALSE_BOX
    if real not in CAMERA_CLASSES:  # the lidar is right, and the camera was never meant to see it
        return FALSE_ALARM
    drawn = camera.labels[now.number]
    (box,) = drawn.box[drawn.attributes["id"] == clip.labels[now.number].attributes["id"][labelled]]
    return MISS if on_object(box, now.camera.output) is None else FALSE_ALARM


JUDGES = {
    "flicker": judge_flicker,
    "appear": judge_appear,
    "multibox": judge_multibox,
    "sensor_agreement": judge_sensor_agreement,
    "with_classes": judge_sensor_agreement,
}
TITLES = {"with_classes": "`sensor_agreement(classes=...)`"}


def rows_for(name, clips, cameras):
    # With fill_from=0 every flicker carries the box that is missing. The hits are the same.
    assertions = [flicker(fill_from=0), appear(), multibox()]
    if clips[0].cameras[0] is not None:
        assertions += [sensor_agreement(classes=CAMERA_CLASSES, name="with_classes"), sensor_agreement()]
    verdicts = defaultdict(Counter)
    for clip, camera in zip(clips, cameras, strict=True):
        for report in clip.check(assertions):
            for hit in report.hits:
                if verdict := JUDGES[hit.assertion](hit, report.frame, clip, camera):
                    verdicts[hit.assertion][verdict] += 1
    for check in assertions:
        count = verdicts[check.name]
        shares = (count[MISS] + count[FALSE_BOX], count[MISS], count[FALSE_BOX])
        cells = [f"{share / count.total():.1%}" if count else "" for share in shares]
        yield name, TITLES.get(check.name, f"`{check.name}`"), f"{count.total():,}", *cells
    false = [
        on_object(box, labels) is None
        for clip in clips
        for output, labels in zip(clip.outputs, clip.labels, strict=True)
        for box in output.box[~output.ignored]
    ]
    yield name, "Any box, for comparison", f"{len(false):,}", "", "", f"{sum(false) / len(false):.1%}"


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--threshold", type=float, default=2.0, help="a confidence to deploy the lidar at")
    options = arguments.parse_args()
    lidar, camera = read_clips(options)
    cases = {
        "Lidar, every box": lidar,
        f"Lidar, logit {options.threshold:g} up": [clip.above(options.threshold) for clip in lidar],
        "Camera": camera,
    }
    rows = [row for name, clips in cases.items() for row in rows_for(name, clips, camera)]
    print_table(["Output", "Assertion", "Hits", "Precision", "Missed objects", "False boxes"], rows)


if __name__ == "__main__":
    main()
