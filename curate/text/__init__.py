"""Text processing: tokenisation, shingles, sketches, stemming, and keyphrase, title and date comparison."""
