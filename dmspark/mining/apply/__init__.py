"""Application of mined patterns to data: matching and recounting."""
