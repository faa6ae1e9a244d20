"""Flow logs from another meter, turned into the same FlowBatches that packets give."""
