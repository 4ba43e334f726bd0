"""The forest plot and the plot of residuals."""
