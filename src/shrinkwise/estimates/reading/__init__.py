"""From the columns that users have to checked `Units`."""
