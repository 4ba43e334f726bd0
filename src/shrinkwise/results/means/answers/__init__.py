"""What a summary says first: who won and how sure that is, or else what stands out."""
