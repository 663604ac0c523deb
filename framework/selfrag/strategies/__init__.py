"""Other RAG strategies. Each is a coroutine for one question, and many questions share batched model calls."""
