"""The candidate trie of the count plan, to which nodes are added in any order."""
