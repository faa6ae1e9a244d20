"""What the anomaly stage has learned, as bytes: a versioned .npz of plain arrays."""

import io
import json
import zipfile
import zlib
from typing import Any

import numpy as np

from oddflow.anomaly.measures import NAMES
from oddflow.anomaly.stage import Anomaly
from oddflow.common.errors import OddflowError

FORMAT_VERSION = 1


def save(anomaly: Anomaly) -> bytes:
    header = {"version": FORMAT_VERSION, "measures": NAMES, "censuses": anomaly.censuses, "peaks": anomaly.budget.peaks}
    reference: dict[str, Any] = {"reference": anomaly.reference.rows, "services": anomaly.reference.services}
    saved = io.BytesIO()
    np.savez_compressed(saved, allow_pickle=False, header=json.dumps(header), **reference, **anomaly.population.state())
    return saved.getvalue()


def load(anomaly: Anomaly, saved: bytes) -> None:
    try:
        with np.load(io.BytesIO(saved), allow_pickle=False) as archive:
            header = json.loads(str(archive["header"]))
            if header["version"] > FORMAT_VERSION:
                raise OddflowError(f"its format {header['version']} is newer than this release reads; upgrade oddflow")
            if tuple(header["measures"]) != NAMES:
                raise ValueError("it holds other measures")
            arrays = dict(archive)
        if arrays["reference"].shape != (len(arrays["services"]), len(NAMES)):
            raise ValueError("its reference has the wrong shape")
        anomaly.population.restore(arrays)
        anomaly.reference.rows, anomaly.reference.services = arrays["reference"], arrays["services"]
        anomaly.budget.peaks = {int(day): peaks for day, peaks in header["peaks"].items()}
        anomaly.censuses = header["censuses"]
    except (
        ValueError,
        KeyError,
        IndexError,
        TypeError,
        EOFError,
        OSError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise OddflowError(f"it is no usable checkpoint of the baselines ({error})") from error
