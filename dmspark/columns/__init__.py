"""Operations on Arrow columns: dictionary encoding, hashing, grouping and partitioning."""
