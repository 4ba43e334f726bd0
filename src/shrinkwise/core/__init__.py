"""What every layer uses: errors, limits, threads, compilation, sums over blocks, small algebra."""
