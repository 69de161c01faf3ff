"""Long recordings with loose transcripts in, clips with their own words out."""
