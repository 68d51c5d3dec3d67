"""What users may pass, and the errors that they get otherwise."""
