"""Factors with many levels: absorbed, or shrunk as (1|g). Their effects are partialled out."""
