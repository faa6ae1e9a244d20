"""Findings, the incidents they merge into, and how those are explained."""
