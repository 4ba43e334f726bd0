"""The user's data: tables in memory, the arguments that name their columns, and files."""
