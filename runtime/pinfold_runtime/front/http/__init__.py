"""`pinfold serve`: Streamable HTTP towards many agents, on uvicorn."""
