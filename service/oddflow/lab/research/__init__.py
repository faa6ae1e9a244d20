"""The papers: their experiments, and signatures from payloads."""
