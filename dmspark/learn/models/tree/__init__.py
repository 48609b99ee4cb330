"""Decision trees, grown level by level from class histograms summed over partitions."""
