"""What is particular to an activation. `interface` says what the layers ask of one."""
