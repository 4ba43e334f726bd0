"""The intervals and the calibration of yes/no and count models."""
