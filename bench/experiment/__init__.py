"""Two RAG pipelines over a constructed corpus, whose traces are the worked example."""
