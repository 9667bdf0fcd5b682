"""Many plans: their grids, what they tell each other, and their summary."""
