"""The step before the meter: any capture or interface in, plain IP packets in time order out."""
