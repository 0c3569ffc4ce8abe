"""How quickly the review panel answers, in a real browser.

    python benchmarks/review_speed.py

It starts a database, an App and a Chromium of its own.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(CHECKOUT / "tests"))

from app_driver import CHROMIUM_FLAGS, App, chromium, find_chromium  # noqa: E402
from servers import AppServer, Mongod  # noqa: E402

REPEATS = 3
SETTLE_MS = 5000  # for the grid to finish loading
FINDINGS_A_SCENE = 100

TIME_THE_OPENING = """
window.firstSeen = {};
new MutationObserver(() => {
  for (const name of ["panel", "above"]) {
    if (document.querySelector(`[data-fixy="${name}"]`)) firstSeen[name] ??= performance.now();
  }
}).observe(document, { childList: true, subtree: true });
"""

# Both clocks start at the key press. The first stops after the next finding's evidence has been painted.
TIME_ONE_VERDICT = """async (key) => {
  const part = (name) => document.querySelector(`[data-fixy="${name}"]`);
  const [before, start] = [part("detail").dataset.id, performance.now()];
  const until = async (done) => {
    while (!done()) {
      if (performance.now() - start > 30000) throw new Error(`Stuck on: ${part("panel").innerText}`);
      await new Promise(requestAnimationFrame);
    }
  };
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  await until(() => part("detail")?.dataset.id !== before && part("above"));
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  const shown = performance.now() - start;
  await until(() => part("panel").dataset.saving === "0");
  return [shown / 1000, (performance.now() - start) / 1000];
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--verdicts", type=int, default=30)
    parser.add_argument("--findings", type=int, default=100_000, help="the size of the long queue")
    parser.add_argument(
        "--pause", type=float, default=1.0, help="seconds from a finding's display to its verdict"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Mongod(Path(name, "database")) as database:
        folder = Path(name)
        (folder / "plugins").mkdir()
        (folder / "plugins" / "fixy").symlink_to(CHECKOUT, target_is_directory=True)
        os.environ.update(
            FIFTYONE_DATABASE_URI=database.uri,
            FIFTYONE_DO_NOT_TRACK="true",
            FIFTYONE_PLUGINS_DIR=str(folder / "plugins"),
            FIFTYONE_DEFAULT_DATASET_DIR=str(folder / "datasets"),
        )
        CHROMIUM_FLAGS.append("--disable-gpu")  # the panel needs none, and an emulated one slows every paint
        datasets = make_datasets(arguments.findings)
        with AppServer(folder) as server, chromium(find_chromium()) as browser:
            rows = [measure(App(browser, server.url, folder), dataset, arguments) for dataset in datasets]
    print(
        "| Seconds | " + " | ".join(f"{row.pop('findings'):,} findings" for row in rows) + " |\n|---|---|---|"
    )
    for measured in rows[0]:
        print(f"| {measured} | " + " | ".join(f"{row[measured]:.2f}" for row in rows) + " |")
    sys.stdout.flush()
    os._exit(0)  # FiftyOne's exit handler would wait for the database, which is gone


def make_datasets(findings: int) -> list:
    """Audited simulated drives, and the same with copies of their findings on further, empty samples."""
    from bson import ObjectId

    from fiftyone_fixy import compute_fixy
    from fiftyone_fixy.demo.dataset import make_demo

    short = make_demo("short", drives=6, error_rate=0.4, sensors=True, progress=False)
    compute_fixy(short, scene_field="scene", time_field="timestamp", pose_field="pose", progress=False)
    long = short.clone("long", persistent=True)
    records = [record for records in short.values("fixy_findings") for record in records or ()]
    template = long._sample_collection.find_one(
        {}, ["filepath", "tags", "_media_type", "_rand", "_dataset_id"]
    )

    def copy(number: int) -> dict:
        record, sample_id = records[number % len(records)], ObjectId()
        score = record["score"] * 0.04 * (1 - number / findings)  # below the originals, which have pictures
        changes = {
            "id": f"copy{number}",
            "scene": f"copy-{number // FINDINGS_A_SCENE}",
            "sample_id": str(sample_id),
        }
        stored = record | changes | {"score": score, "priority": score}
        return template | {"_id": sample_id, "fixy_findings": [stored], "fixy_queue_score": score}

    long._sample_collection.insert_many(map(copy, range(findings - len(records))))
    return [short, long]


def measure(app: App, dataset, arguments: argparse.Namespace) -> dict[str, float]:
    from fiftyone_fixy.review import create_workspace, load_review

    page, opening, workspace = app.page, [], create_workspace(dataset, thumbnails=False)
    page.add_init_script(TIME_THE_OPENING)
    for _ in range(REPEATS):
        app.open(dataset, workspace=workspace)
        page.locator('[data-fixy="above"]').wait_for()
        opening.append(page.evaluate("(firstSeen.above - firstSeen.panel) / 1000"))
        page.locator('[data-fixy="progress"]', has_not_text="…").wait_for()
        print(f"{dataset.name}: opened in {opening[-1]:.2f} s", file=sys.stderr)

    page.wait_for_timeout(SETTLE_MS)
    shown, saved = [], []
    for number in range(arguments.verdicts):
        times = page.evaluate(TIME_ONE_VERDICT, "ccd"[number % 3])
        print(f"{dataset.name}: shown in {times[0]:.2f} s, stored in {times[1]:.2f} s", file=sys.stderr)
        shown.append(times[0])
        saved.append(times[1])
        time.sleep(max(arguments.pause - (times[1] - times[0]), 0))
    progress = load_review(dataset).progress()
    if progress.reviewed != arguments.verdicts:
        raise RuntimeError(f"{progress.reviewed} of {arguments.verdicts} verdicts were stored")
    app.close()
    return {
        "findings": progress.total,
        "From the panel appearing to the first finding drawn (median)": statistics.median(opening),
        "Verdict to next finding drawn (median)": statistics.median(shown),
        "Verdict to next finding drawn (slowest)": max(shown),
        "Verdict to stored, tagged and re-ranked (median)": statistics.median(saved),
    }


if __name__ == "__main__":
    main()
