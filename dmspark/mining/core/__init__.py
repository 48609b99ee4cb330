"""Family protocols, options and data structures that all plans and families share."""
