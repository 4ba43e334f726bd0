"""Tables in files: readers and writers."""
