"""The only public door: identity, HTTP, SSE and public gRPC."""
