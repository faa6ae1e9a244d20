import numpy as np
import pytest
from rich.console import Console

from oddflow.common.errors import OddflowError
from oddflow.lab.research.data_folder import DataFolder, kdd_classes
from oddflow.lab.research.report import Table
from oddflow.lab.research.withheld import detection_by_type


def test_seeds_become_a_mean_and_a_deviation_beside_the_claim(capsys):
    table = Table("Accuracy")
    for value in (70, 72, 74):
        table.add("[red]ours", {"accuracy": value, "paper": "72.78"})
    Console(width=80).print(table)
    assert "| [red]ours | 72.00 ± 2.00 | 72.78 |" in capsys.readouterr().out


def test_a_flood_weighs_no_more_than_any_large_type():
    types = np.array(["flood"] * 5000 + ["probe"] * 200)
    assert detection_by_type(types == "flood", types) == 0.5


def test_missing_files_and_foreign_labels_are_named(tmp_path):
    with pytest.raises(OddflowError, match=r"no file named KDDTrain\+"):
        DataFolder(tmp_path).kdd("KDDTrain+")
    with pytest.raises(OddflowError, match="no KDD attack types: fuzzers"):
        kdd_classes(np.array(["smurf", "fuzzers"]))
