"""A two-wheeled robot among line segments."""
