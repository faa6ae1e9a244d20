"""The per-flow forest on the raw UNSW-NB15 sample, split by time; and train and evaluate at the whole corpus's size."""

import gzip
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from oddflow.common.batch import FlowBatch
from oddflow.common.flows import ROW, TOTAL
from oddflow.engine.flow_model import FlowModel
from oddflow.lab.evaluation.truth import COLUMNS
from oddflow.lab.tables.reader import read_cells
from tests.evaluation.made_up import answer, exploit, trained, write
from tests.needs import SHARED
from tests.replaying import batches_of

SAMPLE = SHARED / "data/tables/unsw-nb15/UNSW-NB15_1_first20000.csv.gz"
TRAINING_ROWS, SEEDS, COPIES = 12_000, 5, 127
RECIPES = (
    [],
    ["--false-positives", "0.05"],
    ["--portable"],
    *(["--selector", name] for name in ("none", "ccfsrfg", "correntropy", "chi2")),
)


def rates(model):
    false, true = np.array(model["roc"]).T
    benign = [model["benign"][group]["false_positive_rate"] for group in ("all", "from_attackers", "from_others")]
    return [model["recall"], *benign, np.interp(0.02, false, true), np.interp(0.95, true, false)]


def accuracy(folder):
    lines = gzip.decompress(SAMPLE.read_bytes()).splitlines(keepends=True)
    early, late, model = folder / "early.csv", folder / "late.csv", folder / "model.npz"
    early.write_bytes(b"".join(lines[:TRAINING_ROWS]))
    late.write_bytes(b"".join(lines[TRAINING_ROWS:]))
    print(f"Percent of test flows, mean ± deviation over {SEEDS} seeds. The last two are read off the test curve.")
    print("| train | recall | false positives | on attackers' benign | on others' | recall at 2% | FP at 95% |")
    for recipe in RECIPES:
        runs = []
        for seed in range(SEEDS):
            answer("train", early, "-o", model, "--seed", seed, *recipe)
            figures = answer("evaluate", late, "--model", model)["flow_model"]
            runs.append(rates(figures))
        cells = (f"{100 * np.mean(each):.1f} ± {100 * np.std(each, ddof=1):.1f}" for each in np.transpose(runs))
        print(f"| {' '.join(recipe) or 'defaults'} | {' | '.join(cells)} |", flush=True)
    benign, theirs = (figures["benign"][group]["flows"] for group in ("all", "from_attackers"))
    print(f"| flag the {figures['attacking_addresses']} attackers | 100 | {100 * theirs / benign:.1f} | 100 | 0 |")
    print(f"{figures['attack_flows']:,} attack and {benign:,} benign test flows; the attackers sent {theirs} of those.")


def timed(name, *arguments):
    started = time.perf_counter()
    command = [sys.executable, "-c", "from oddflow.cli import main; main()", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, name
    seconds = f"{time.perf_counter() - started:.0f} s | {usage.ru_utime + usage.ru_stime:.0f} s"
    print(f"| {name} | {seconds} | {usage.ru_maxrss >> 10} MB |", flush=True)


def scale(folder):
    """The sample repeated end to end, with one truth row for each attack record."""
    sample = read_cells(SAMPLE).with_columns(pl.col("stime", "ltime").cast(pl.Int64))
    span = sample["ltime"].max() - sample["ltime"].min() + 1
    records, truth, model = folder / "records.csv", folder / "truth.csv", folder / "large.npz"
    columns = ("stime", "ltime", "attack_cat", "proto", "srcip", "sport", "dstip", "dsport")
    with records.open("wb") as records_file, truth.open("wb") as truth_file:
        for copy in range(COPIES):
            moved = sample.with_columns(pl.col("stime", "ltime") + copy * span)
            moved.write_csv(records_file, include_header=False)
            attacks = moved.filter(label="1").select(**dict(zip(COLUMNS, columns, strict=True)))
            attacks.write_csv(truth_file, include_header=not copy)
    print(f"\n| {COPIES * len(sample):,} records, {COPIES * len(attacks):,} truth rows | wall | CPU | memory |")
    timed("replay", "replay", records)
    timed("evaluate --truth", "evaluate", records, "--truth", truth)
    timed("train --truth", "train", records, "--truth", truth, "-o", model)
    timed(
        "evaluate --truth --model --html",
        "evaluate",
        records,
        "--truth",
        truth,
        "--model",
        model,
        "--html",
        folder / "page.html",
    )


def flood(folder):
    """A million flows that the model flags, each from a source of its own."""
    path, (batch,) = trained(folder), batches_of(write(folder / "one.csv", [exploit(0)]))
    print("\n| a million spoofed flows, a second | CPU | findings | shed |")
    for rate in (2000, 25_000):
        model, seconds, findings = FlowModel.load(path), 0, 0
        rows, totals = np.zeros(50_000, ROW), np.zeros(50_000, TOTAL)
        rows[:], totals[:], totals["row"] = batch.rows[0], batch.totals[0], np.arange(len(rows))
        for first in range(0, 1_000_000, len(rows)):
            rows["src_low"], rows["tick"] = first + totals["row"], batch.until + (first + totals["row"]) // rate * 1000
            started = time.process_time()
            findings += len(model.examine(FlowBatch(int(rows["tick"][-1]), rows, {"totals": totals})))
            seconds += time.process_time() - started
        print(f"| {rate:,} | {seconds:.1f} s | {findings} | {model.shed:,} |")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        accuracy(folder)
        flood(folder)
        scale(folder)


if __name__ == "__main__":
    main()
