"""From fits to an analysis: groups, contrasts, model comparison and checks."""
