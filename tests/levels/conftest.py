from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def panel():
    """Workers in firms in regions, over years. See fixtures/make.py."""
    return pd.read_csv(Path(__file__).parent / "fixtures" / "panel.csv")
