"""The losses of yes/no and count responses, whose quadratics are sums of reweighted rows."""
