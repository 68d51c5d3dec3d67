"""What is found out about an activation from its function alone."""
