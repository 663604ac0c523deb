"""Self-search (SSRL): the five steps, their rules and their rewards, as pure logic."""
