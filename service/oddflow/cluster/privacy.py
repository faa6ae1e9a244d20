"""Blanks account names and keys their hashes as they leave a sensor, so that no reader of Kafka can test a guess."""

import hashlib
import secrets

import numpy as np

from oddflow.common.batch import FlowBatch
from oddflow.common.tables import Table
from oddflow.signals import SIGNALS


class Disguise:
    """Workers only tell names apart. So the key is made at each start, and is never stored or sent."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes(16)

    def __call__(self, batch: FlowBatch) -> FlowBatch:
        for signal in SIGNALS:
            if signal.private and len(records := batch.table(signal.name, signal.table)):
                records = records.copy()
                for column in signal.private:
                    is_text = records.dtype[column].kind == "S"
                    records[column] = b"" if is_text else self._keyed(records[column])
                batch = batch.with_tables(**{signal.name: records})
        return batch

    def _keyed(self, hashes: Table) -> Table:
        distinct, places = np.unique(hashes, return_inverse=True)
        digests = (hashlib.blake2b(each.tobytes(), key=self._key, digest_size=8).digest() for each in distinct)
        keyed: Table = np.frombuffer(b"".join(digests), hashes.dtype)[places]
        return keyed
