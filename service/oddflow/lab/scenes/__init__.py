"""Simulated sites, made of ordinary behaviours and the kinds' attacks."""
