"""One index protocol, with embedded and server back ends."""
