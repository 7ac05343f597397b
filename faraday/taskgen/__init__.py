"""Making task sets from papers: finding figures, cutting them out, reviewing them and making variants."""
