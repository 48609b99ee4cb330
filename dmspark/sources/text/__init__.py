"""Text files: decoding into chunks, dialect and header detection, and tokenization."""
