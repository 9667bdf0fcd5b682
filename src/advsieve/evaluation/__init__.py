"""Calibration, rates and their intervals: pure functions of scores. Also the harmless controls."""
