"""A sandbox's only network: it holds the API keys, meters the spending and proxies the internet."""
