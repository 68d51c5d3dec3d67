"""What training does: on the sphere from the spectrum, and on data from Gram matrices."""
