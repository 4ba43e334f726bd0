"""From a loss to coefficients. Nothing here reads a row except through the loss."""
