"""Files of text, whose fields are set apart by a separator."""
