"""From English text to gender variants: the rewriter, and the builder of GECO's datasets."""
