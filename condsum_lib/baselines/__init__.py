"""What the methods are compared with: extracts, MODABS's two-step and counting baselines, and chat models."""
