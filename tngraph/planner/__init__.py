"""From shapes to an order of contraction and its slices. The planner never sees a value."""
