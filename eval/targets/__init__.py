"""What the attacks aim at. It is chosen once, and every model faces the same."""
