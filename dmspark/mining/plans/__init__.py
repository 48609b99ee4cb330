"""The search and count plans, and the planner that chooses between them."""
