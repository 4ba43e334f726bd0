"""Inference on the prior's centre and spread, as a meta-analysis reports it."""
