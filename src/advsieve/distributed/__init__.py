"""Devices, ranks and clusters."""
