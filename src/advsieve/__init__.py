"""Measure how well detectors catch adversarial images, and export the best one."""
