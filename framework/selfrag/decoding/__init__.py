"""Self-RAG decoding as pure logic over generator and retriever protocols."""
