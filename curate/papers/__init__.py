"""Scientific papers: PDF-to-TEI conversion, text extraction from TEI, and alignment of versions."""
