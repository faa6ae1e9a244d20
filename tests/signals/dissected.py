"""A real capture, as a signal reads it and as tshark does."""

import subprocess

import numpy as np

from tests import needs
from tests.replaying import batches_of


def records(capture, signal):
    return np.concatenate([batch.table(signal.name, signal.table) for batch in batches_of(needs.shared(capture))])


def fields(capture, chosen, *names):
    command = [needs.program("tshark"), "-r", needs.shared(capture), "-Y", chosen, "-T", "fields", "-E", "occurrence=f"]
    command += ["-o", "tcp.desegment_tcp_streams:false", *(word for name in names for word in ("-e", name))]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [line.split("\t") for line in lines]
