"""Model-written requests from outside the domain, which train the Retrieve gate."""
