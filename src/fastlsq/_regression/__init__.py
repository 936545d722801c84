"""Linear regression and its inference."""
