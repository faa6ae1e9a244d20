"""The papers' data sets, found under one folder by their published names."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from oddflow.common.errors import OddflowError
from oddflow.common.text import plain_name
from oddflow.lab.tables.datasets import Features, features, labels
from oddflow.lab.tables.reader import read_table, with_plain_names
from oddflow_detectors.estimator import Array
from oddflow_detectors.numerics.rows import at_most

# In the order of the KDD Cup's cost matrix.
KDD_CLASSES = {
    "normal": "normal",
    "probe": "ipsweep mscan nmap portsweep saint satan",
    "dos": "apache2 back land mailbomb neptune pod processtable smurf teardrop udpstorm",
    "u2r": "buffer_overflow httptunnel loadmodule perl ps rootkit sqlattack xterm",
    "r2l": "ftp_write guess_passwd imap multihop named phf sendmail snmpgetattack snmpguess spy warezclient "
    "warezmaster worm xlock xsnoop",
}


@dataclass(frozen=True)
class Labelled:
    data: Features
    labels: Array

    @property
    def X(self) -> Array:
        return self.data.values

    @property
    def attack(self) -> Array:
        return ~np.isin(self.labels, ("normal", "benign"))

    def rows(self, rows: Array) -> "Labelled":
        return Labelled(self.data.rows(rows), self.labels[rows])


@dataclass(frozen=True)
class DataFolder:
    path: Path
    max_rows: int | None = None  # a sample of each file, for a quick look

    def unsw_partition(self) -> Labelled:
        """The 82,332 rows. Mirrors swap the names of the two partitions, and this is the smaller."""
        return _labelled(self._read("UNSW_NB15_82332", "UNSW_NB15_training-set", "UNSW_NB15_testing-set"), "attack_cat")

    def unsw_in_time_order(self) -> Labelled:
        table = self._read("UNSW-NB15_1_first20000", "UNSW-NB15_1")
        if "ltime" not in table.columns:
            raise OddflowError("UNSW-NB15_1 does not hold the 49 columns of the raw records")
        return _labelled(table.sort("ltime", maintain_order=True).head(200_000), "attack_cat")

    def cicids_web_attacks(self) -> Labelled:
        names = ("Thursday-WebAttacks_balanced_7267", "Thursday-WorkingHours-Morning-WebAttacks.pcap_ISCX")
        return _labelled(self._read(*names), "label")

    def kdd(self, name: str) -> Labelled:
        return _labelled(self._read(name), "label")

    def kdd_pair(self, train: str, test: str) -> tuple[Labelled, Labelled]:
        """Read together only so that a category has the same code in both."""
        first, second = self._read(train), self._read(test)
        if first.columns != second.columns:
            raise OddflowError(f"{train} and {test} have different columns")
        both = _labelled(pl.concat([first, second], how="vertical_relaxed"), "label")
        return both.rows(np.arange(len(first))), both.rows(len(first) + np.arange(len(second)))

    def _read(self, *names: str) -> pl.DataFrame:
        if not self.path.is_dir():
            raise OddflowError(f"{self.path} is not a folder")
        wanted = {_stem(name) for name in names}
        found = [path for path in sorted(self.path.rglob("*")) if _stem(path.name) in wanted and path.is_file()]
        if not found:
            raise OddflowError(f"no file named {' or '.join(names)} (.csv, .txt or .gz) is under {self.path}")
        table = with_plain_names(min((read_table(path) for path in found), key=len))
        return table[at_most(self.max_rows or len(table), np.arange(len(table)), np.random.default_rng(0))]


def kdd_classes(types: Array) -> Array:
    """Each attack type's place in KDD_CLASSES."""
    place = {name: number for number, names in enumerate(KDD_CLASSES.values()) for name in names.split()}
    distinct, inverse = np.unique(types, return_inverse=True)
    if unknown := set(distinct.tolist()) - set(place):
        raise OddflowError(f"these are no KDD attack types: {', '.join(sorted(unknown))}")
    return np.array([place[name] for name in distinct])[inverse]


def _labelled(table: pl.DataFrame, label: str) -> Labelled:
    return Labelled(features(table, [label]), labels(table, label))


def _stem(name: str) -> str:
    return plain_name(name.lower().removesuffix(".gz").removesuffix(".csv").removesuffix(".txt"))
