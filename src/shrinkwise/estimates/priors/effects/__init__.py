"""The prior that shrinks the effects of factors, and how it is learned."""
