"""Intake: captures, interfaces and flow logs, all turned into FlowBatches."""
