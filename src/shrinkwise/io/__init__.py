"""Files in and out: tables and saved models."""
