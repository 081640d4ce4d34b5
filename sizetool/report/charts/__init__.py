"""Static charts, drawn with matplotlib from result records."""
