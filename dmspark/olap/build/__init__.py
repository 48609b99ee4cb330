"""Reading facts into a base cuboid, adding loads to it, and deriving the other cuboids."""
